"""Ground truth: apps whose bugs are known, because they were planted."""

from fissure._bench.planted.app import PlantedApp
from fissure._bench.planted.tuned import BANK, CLINIC, SHOP, TRAVEL

APPS = {"bank": BANK, "shop": SHOP, "clinic": CLINIC, "travel": TRAVEL}

__all__ = ["APPS", "PlantedApp"]
