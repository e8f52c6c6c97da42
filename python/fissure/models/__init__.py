"""Chat models, for judges and costly operators."""

from fissure._chat.client import OpenAIModel
from fissure._chat.litellm import LiteLLMModel

__all__ = ["LiteLLMModel", "OpenAIModel"]
