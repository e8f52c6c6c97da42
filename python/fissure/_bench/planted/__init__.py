"""Ground truth: apps whose bugs are known, because they were planted."""

from fissure._bench.planted.app import PlantedApp
from fissure._bench.planted.tuned import BANK, CLINIC, SHOP, TRAVEL
from fissure._bench.planted.untuned import UNTUNED

APPS = {"bank": BANK, "shop": SHOP, "clinic": CLINIC, "travel": TRAVEL, "untuned": UNTUNED}

__all__ = ["APPS", "PlantedApp"]
