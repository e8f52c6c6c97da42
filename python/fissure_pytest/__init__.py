"""fissure's pytest plugin.

Every pytest session on the machine imports this module. So it lives outside the `fissure` package,
and imports none of it until a suite is found or the fixture is used.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from fissure import Result

_SETTINGS = {
    "config": "the config to replay suites with (the nearest fissure.yaml)",
    "repeats": "times to send each case (1)",
    "baseline": "fail only on a worsening since this replay",
    "fail_on": "the least severity that fails (low)",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("fissure")
    for name, purpose in _SETTINGS.items():
        group.addoption(f"--fissure-{name.replace('_', '-')}", metavar="VALUE", help=purpose)
        parser.addini(f"fissure_{name}", purpose)
    default = ["suite.jsonl", "*.suite.jsonl"]
    parser.addini("fissure_suites", "the names of suite files", type="args", default=default)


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


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "fissure: a case of a fissure suite, which calls the app")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".jsonl":
        return None
    if not any(file_path.match(name) for name in parent.config.getini("fissure_suites")):
        return None
    # With no config, a file of this name is some other tool's.
    if config_for(file_path, parent.config) is None and not parent.session.isinitpath(file_path):
        return None
    from fissure_pytest._testing import Suite

    return Suite.from_parent(parent, path=file_path)


@pytest.fixture
def fissure_search() -> Callable[..., Result]:
    """Takes the arguments of `fissure.run`. Fails the test on bugs, or if inconclusive."""
    from fissure_pytest._testing import search

    return search


@pytest.fixture
def fissure_search_async() -> Callable[..., Awaitable[Result]]:
    """`fissure_search` on the test's own event loop, for an app that lives on it."""
    from fissure_pytest._testing import search_async

    return search_async
