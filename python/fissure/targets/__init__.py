"""The app under test: a Python function, an HTTP endpoint or a chat model."""

from fissure._http.auth import Auth
from fissure._http.settings import Tls
from fissure.targets._http import HttpTarget
from fissure.targets._litellm import LiteLLMTarget
from fissure.targets._openai import OpenAITarget
from fissure.targets._python import PythonTarget
from fissure.targets._reading import ReplyPaths, Stream
from fissure.targets._requests import HttpRequest

__all__ = [
    "Auth",
    "HttpRequest",
    "HttpTarget",
    "LiteLLMTarget",
    "OpenAITarget",
    "PythonTarget",
    "ReplyPaths",
    "Stream",
    "Tls",
]
