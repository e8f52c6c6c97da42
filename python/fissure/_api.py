"""Running a search from Python. The runner and the config reader load on first use."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fissure._config.bind.importing import importing
from fissure._search.search import Search
from fissure._types.errors import InputError
from fissure._types.job import Job, caps_in
from fissure._types.results import Result

if TYPE_CHECKING:
    from fissure._run.runner import Run

_SEARCH_KEYS = ("strategy", "random_seed", "max_edits", "max_turns")


def run(
    config: str | Path | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Searches for failures of `target` on variants of `seeds`, against `rules`.

    Give those three, or the path of a `config`. The keywords are the config's keys, as plain
    objects or in the config's form, and `strategy`, `random_seed`, `max_edits` and `max_turns`.
    `budget` is a number of calls, or a `Budget`. Beside a config, `against` may also be the path of
    another, which gives only its target.

    With `out`, the run is kept in that file. It works inside a running event loop too, and Ctrl-C
    gives the result so far, with `stopped == "interrupted"`.
    """
    with _start(config, out, overwrite, options) as started:
        return started.wait()


async def run_async(
    config: str | Path | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """`run`, on the caller's event loop."""
    with _start(config, out, overwrite, options) as started:
        return await started.finish()


def resume(
    path: str | Path,
    config: str | Path | None = None,
    *,
    calls: int | None = None,
    allow_changed_target: bool = False,
    **options: Any,
) -> Result:
    """Goes on with the run at `path`. `calls` or `budget` raises its caps.

    A run that began from a config finds it again. For any other, pass what `run` was given. A
    target whose model, prompt or request has changed is refused, unless that is allowed.
    """
    with _reopen(Path(path), config, calls, allow_changed_target, options) as resumed:
        return resumed.wait()


async def resume_async(
    path: str | Path,
    config: str | Path | None = None,
    *,
    calls: int | None = None,
    allow_changed_target: bool = False,
    **options: Any,
) -> Result:
    """`resume`, on the caller's event loop."""
    with _reopen(Path(path), config, calls, allow_changed_target, options) as resumed:
        return await resumed.finish()


def load_run(path: str | Path) -> Result:
    """The result in a run file, as it stands."""
    from fissure._run.runfile import RunFile

    with RunFile.open(path) as run:
        return run.result()


def save_run(search: Search, path: str | Path, *, overwrite: bool = False) -> Result:
    """Writes what a harness's search has found as a run file, for `report`, `export` and `diff`.

    Its result is what `run` would return. The search can go on.
    """
    from fissure._run.opening import save

    if not isinstance(search, Search):
        raise InputError(f"`save_run` takes a `Search`, not {search!r:.80}.")
    return save(search, Path(path), overwrite)


def _job(config: str | Path | None, options: dict[str, Any], customers: bool = True) -> Job:
    from fissure._config.load import job_from_arguments, load_job

    search = {key: options.pop(key) for key in _SEARCH_KEYS if key in options}
    if config is None:
        job = job_from_arguments(customers, **options)
    elif not isinstance(config, str | Path):
        raise InputError("The first argument is a config's path. Pass a function as `target=`.")
    elif extra := sorted(options.keys() - {"budget", "against"}):
        raise InputError(f"With a config, `{extra[0]}` belongs in the config.")
    else:
        job = load_job(config, options.get("against"), customers)
        job = replace(job, budget=replace(job.budget, **caps_in(options.get("budget"))))
    return replace(job, search=replace(job.search, **search))


@contextmanager
def _start(
    config: str | Path | None, out: str | Path | None, overwrite: bool, options: dict[str, Any]
) -> Iterator[Run]:
    from fissure._run.runner import Run

    path = None if out is None else Path(out)
    with importing(), Run.start(_job(config, options), path, overwrite=overwrite) as started:
        yield started


@contextmanager
def _reopen(
    path: Path,
    config: str | Path | None,
    calls: int | None,
    allow_changed_target: bool,
    options: dict[str, Any],
) -> Iterator[Run]:
    from fissure._run.opening import config_of
    from fissure._run.runfile import RunFile
    from fissure._run.runner import Run

    caps = caps_in(options.pop("budget", None)) | caps_in(calls)
    with RunFile.open(path) as stored:
        customers = any(seed.max_turns for seed in stored.seeds)
        if config is None and "target" not in options:
            config = config_of(stored)
            options.setdefault("against", stored.config("old_config"))
    with importing():
        job = _job(config, options, customers)
        with Run.resume(job, path, caps, allow_changed_target) as resumed:
            yield resumed
