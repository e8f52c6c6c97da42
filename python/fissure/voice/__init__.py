"""Voice agents: a target that speaks each case, edits to the sound, and a rule for mishearing."""

from fissure.voice._clips import clips
from fissure.voice._heard import Heard
from fissure.voice._kinds import describe
from fissure.voice._operator import AudioEdits
from fissure.voice._servers import SpeechEndpoint, TranscriptionEndpoint
from fissure.voice._target import VoiceTarget

__all__ = [
    "AudioEdits",
    "Heard",
    "SpeechEndpoint",
    "TranscriptionEndpoint",
    "VoiceTarget",
    "clips",
    "describe",
]
