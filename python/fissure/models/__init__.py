"""Chat models, for judges and costly operators."""

from fissure._chat.litellm import LiteLLMModel
from fissure._chat.openai import OpenAIModel

__all__ = ["LiteLLMModel", "OpenAIModel"]
