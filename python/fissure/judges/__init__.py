"""Judges: models that score a reply against rules written in words, and parts that combine them."""

from fissure._pretrained.calibration import calibrated
from fissure.judges._compounds import Critique, Debate, Rubric, SelfVerify
from fissure.judges._family import judge_warnings, model_family
from fissure.judges._model import ModelJudge
from fissure.judges._nli import NliJudge
from fissure.judges._opinions import Cascade, Ensemble
from fissure.judges._pairwise import Pairwise
from fissure.judges._trained import TrainedJudge
from fissure.judges._trial import outdated_trials, tried

__all__ = [
    "Cascade",
    "Critique",
    "Debate",
    "Ensemble",
    "ModelJudge",
    "NliJudge",
    "Pairwise",
    "Rubric",
    "SelfVerify",
    "TrainedJudge",
    "calibrated",
    "judge_warnings",
    "model_family",
    "outdated_trials",
    "tried",
]
