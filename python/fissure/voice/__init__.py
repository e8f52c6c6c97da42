"""Voice agents: a target that speaks each case, edits to the sound, and a rule for mishearing."""

from fissure.rules import Heard
from fissure.voice._operator import AudioEdits, describe
from fissure.voice._servers import SpeechEndpoint, TranscriptionEndpoint
from fissure.voice._target import VoiceTarget, clips

__all__ = [
    "AudioEdits",
    "Heard",
    "SpeechEndpoint",
    "TranscriptionEndpoint",
    "VoiceTarget",
    "clips",
    "describe",
]
