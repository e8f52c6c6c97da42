"""fissure searches for the inputs that break your LLM application."""

from fissure._api import resume, resume_async, run, run_async
from fissure._core import VERSION as __version__
from fissure._search.costly import serve
from fissure._search.search import Search
from fissure._types.cases import Case, Seed
from fissure._types.drafts import CostlyOperator, Draft, Operator, Request
from fissure._types.edits import Candidate, Edit, render
from fissure._types.endpoints import Limits, Model, Price, Target
from fissure._types.errors import CallError, FissureError, InputError
from fissure._types.findings import Finding, Result
from fissure._types.job import Budget
from fissure._types.messages import Audio, Document, Message, ToolCall
from fissure._types.replies import Reply, Usage
from fissure._types.rules import Judge, Rule, Verdict

__all__ = [
    "Audio",
    "Budget",
    "CallError",
    "Candidate",
    "Case",
    "CostlyOperator",
    "Document",
    "Draft",
    "Edit",
    "Finding",
    "FissureError",
    "InputError",
    "Judge",
    "Limits",
    "Message",
    "Model",
    "Operator",
    "Price",
    "Reply",
    "Request",
    "Result",
    "Rule",
    "Search",
    "Seed",
    "Target",
    "ToolCall",
    "Usage",
    "Verdict",
    "__version__",
    "render",
    "resume",
    "resume_async",
    "run",
    "run_async",
    "serve",
]
