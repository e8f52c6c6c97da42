"""The app under test: a Python function, an HTTP endpoint or a chat model."""

from fissure._calls.http.access import Tls
from fissure._calls.http.auth import Auth
from fissure._calls.mcp.servers import McpServer
from fissure.targets._chat import LiteLLMTarget, OpenAITarget
from fissure.targets._http import HttpTarget, Poll
from fissure.targets._python import PythonTarget
from fissure.targets._requests import HttpRequest
from fissure.targets._responses import ReplyPaths, Stream
from fissure.targets._tools import ChatTool
from fissure.targets._traces import Traces

__all__ = [
    "Auth",
    "ChatTool",
    "HttpRequest",
    "HttpTarget",
    "LiteLLMTarget",
    "McpServer",
    "OpenAITarget",
    "Poll",
    "PythonTarget",
    "ReplyPaths",
    "Stream",
    "Tls",
    "Traces",
]
