"""Checks, and the scoring of a reply against rules."""

from fissure.rules._building import as_rules, rule_for
from fissure.rules._conduct import read_conduct
from fissure.rules._hearing import Heard as Heard
from fissure.rules._json_schema import JsonSchema
from fissure.rules._language import Language
from fissure.rules._number import Latency, Length, Number, Responds
from fissure.rules._parts import Reading
from fissure.rules._retrieval import Recall, Tenant
from fissure.rules._scoring import Function, function, score
from fissure.rules._sql import ReadOnlySql
from fissure.rules._text import Consistent, Contains, Equals, NotContains, OneOf, Regex
from fissure.rules._tools import Tool, ToolCount, ToolOrder

__all__ = [
    "Consistent",
    "Contains",
    "Equals",
    "Function",
    "JsonSchema",
    "Language",
    "Latency",
    "Length",
    "NotContains",
    "Number",
    "OneOf",
    "ReadOnlySql",
    "Reading",
    "Recall",
    "Regex",
    "Responds",
    "Tenant",
    "Tool",
    "ToolCount",
    "ToolOrder",
    "as_rules",
    "function",
    "read_conduct",
    "rule_for",
    "score",
]
