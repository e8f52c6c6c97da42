"""Ground truth: apps whose bugs are known, because they were planted."""

from fissure._cli.benchmarks.planted.app import PlantedApp
from fissure._cli.benchmarks.planted.business import DELAYS, LENDING, RETURNS
from fissure._cli.benchmarks.planted.tuned import BANK, CLINIC, SHOP, TRAVEL
from fissure._cli.benchmarks.planted.untuned import UNTUNED

APPS = {"bank": BANK, "shop": SHOP, "clinic": CLINIC, "travel": TRAVEL, "untuned": UNTUNED}
POLICY_APPS = {"returns": RETURNS, "lending": LENDING, "delays": DELAYS}

__all__ = ["APPS", "POLICY_APPS", "PlantedApp"]
