"""fissure searches for the inputs that break your LLM application."""

from fissure._api import load_run, resume, resume_async, run, run_async, save_run
from fissure._calls.tools import tool
from fissure._core import VERSION as __version__
from fissure._search.costly import serve
from fissure._search.search import Search
from fissure._search.shrink import Shrink
from fissure._search.space import Proposals
from fissure._types.cases import (
    Audio,
    AudioEffect,
    Case,
    Conversation,
    Departure,
    Document,
    Message,
    Reply,
    Seed,
    Token,
    ToolCall,
    ToolFault,
    Usage,
)
from fissure._types.causes import Cause
from fissure._types.drafts import (
    Attempt,
    Brief,
    CostlyOperator,
    Draft,
    Guard,
    Named,
    Operator,
    Request,
    RewriteGuard,
    Word,
)
from fissure._types.edits import Candidate, Edit, render
from fissure._types.endpoints import Limits, Model, Price, Target
from fissure._types.errors import CallError, EndpointStopped, FissureError, InputError, Stop
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.job import Budget
from fissure._types.results import Bug, Change, Rate, Result
from fissure._types.rules import Judge, Rule, Verdict

__all__ = [
    "Attempt",
    "Audio",
    "AudioEffect",
    "Brief",
    "Budget",
    "Bug",
    "CallError",
    "Candidate",
    "Case",
    "Cause",
    "Change",
    "Conversation",
    "CostlyOperator",
    "Departure",
    "Document",
    "Draft",
    "Edit",
    "EndpointStopped",
    "Evaluation",
    "Finding",
    "FissureError",
    "Guard",
    "InputError",
    "Judge",
    "Limits",
    "Message",
    "Model",
    "Named",
    "Operator",
    "Price",
    "Proposals",
    "Rate",
    "Reply",
    "Reproduced",
    "Request",
    "Result",
    "RewriteGuard",
    "Rule",
    "Search",
    "Seed",
    "Shrink",
    "Stop",
    "Target",
    "Token",
    "ToolCall",
    "ToolFault",
    "Usage",
    "Verdict",
    "Word",
    "__version__",
    "load_run",
    "render",
    "resume",
    "resume_async",
    "run",
    "run_async",
    "save_run",
    "serve",
    "tool",
]
