"""Dask, DeepEval and Inspect AI. Each of those packages is imported only when it is used."""

from fissure.integrations._dask import DaskJudge, DaskTarget
from fissure.integrations._deepeval import DeepEvalMetric, export_goldens
from fissure.integrations._inspect import InspectSearch

__all__ = ["DaskJudge", "DaskTarget", "DeepEvalMetric", "InspectSearch", "export_goldens"]
