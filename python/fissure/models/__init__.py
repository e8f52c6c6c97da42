"""Chat models, for judges and costly operators."""

from fissure.models._litellm import LiteLLMModel
from fissure.models._openai import OpenAIModel

__all__ = ["LiteLLMModel", "OpenAIModel"]
