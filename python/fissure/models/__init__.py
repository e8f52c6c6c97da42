"""Chat models, for judges and costly operators."""

from fissure._calls.chat.client import OpenAIModel
from fissure._calls.chat.litellm import LiteLLMModel

__all__ = ["LiteLLMModel", "OpenAIModel"]
