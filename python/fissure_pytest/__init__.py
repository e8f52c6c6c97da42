"""fissure's pytest plugin.

Every pytest session on the machine imports this module. So it lives outside the `fissure` package,
and imports none of it until a suite is found or the fixture is used.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from fissure_pytest._settings import config_for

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
    from fissure_pytest._suites import Suite

    return Suite.from_parent(parent, path=file_path)


@pytest.fixture
def fissure_search() -> Callable[..., Result]:
    """Takes the arguments of `fissure.run`. Fails the test on bugs, or if inconclusive."""
    from fissure_pytest._searching import search

    return search


@pytest.fixture
def fissure_search_async() -> Callable[..., Awaitable[Result]]:
    """`fissure_search` on the test's own event loop, for an app that lives on it."""
    from fissure_pytest._searching import search_async

    return search_async
