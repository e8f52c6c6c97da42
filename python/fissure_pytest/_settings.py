"""The plugin's settings, from the command line or from pytest's own config."""

from pathlib import Path
from typing import Any

import pytest


def setting(config: pytest.Config, name: str) -> Any:
    return config.getoption(f"fissure_{name}") or config.getini(f"fissure_{name}")


def path_setting(config: pytest.Config, name: str) -> Path | None:
    """An option is relative to the working folder, and a setting to its file."""
    if given := config.getoption(f"fissure_{name}"):
        return Path(config.invocation_params.dir, given)
    given = config.getini(f"fissure_{name}")
    folder = config.inipath.parent if config.inipath else config.rootpath
    return Path(folder, given) if given else None


def config_for(suite: Path, config: pytest.Config) -> Path | None:
    folders = [f for f in suite.parents if f == suite.parent or f.is_relative_to(config.rootpath)]
    nearest = (path for folder in folders if (path := folder / "fissure.yaml").is_file())
    return path_setting(config, "config") or next(nearest, None)
