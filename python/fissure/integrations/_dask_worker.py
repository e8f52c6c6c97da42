"""What runs on a Dask worker: loading the user's code once, and making one call."""

from __future__ import annotations

import asyncio
import io
import pickle
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, get_args

import anyio

from fissure._calls.threads import call_function
from fissure._types.cases import Reply, Usage
from fissure._types.endpoints import Target
from fissure._types.errors import (
    CallError,
    EndpointStopped,
    FissureError,
    InputError,
    import_extra,
    suggest,
)
from fissure._types.records import plain
from fissure._types.rules import Judge

Takes = Literal["text", "case"]
_loading = threading.Lock()
_loaded: dict[tuple[bytes | str, Takes | None], Any] = {}
_packages: dict[tuple[bytes | str, Takes | None], str] = {}
_versions: dict[Path, bytes] = {}


class Code:
    """A path that ends in `module:name`, or a pickle. With no `takes`, it is a judge."""

    def __init__(self, source: bytes | str, takes: Takes | None) -> None:
        self.source, self.takes = source, takes

    @classmethod
    def of(cls, value: Any, takes: Takes | None) -> Code:
        if takes is not None and takes not in get_args(Takes):
            raise InputError(f"no `takes: {takes}`. {suggest(takes, get_args(Takes))}")
        if isinstance(value, str | Path):
            module, _, name = Path(value).name.rpartition(":")
            if not module or not all(part.isidentifier() for part in name.split(".")):
                raise InputError("write `call` as `app.py:answer` or `package.module:answer`.")
            return cls(Path(value).absolute().as_posix(), takes)
        try:
            return cls(cls.packed(value), takes)
        except Exception as error:
            raise InputError(
                f"{value!r:.80} cannot be sent to a worker ({error}). Name it in `call`, as "
                "`app.py:answer`, and each worker will import it."
            ) from None

    @staticmethod
    def packed(value: Any) -> bytes:
        _pickler()(packed := io.BytesIO()).dump(value)
        return packed.getvalue()


@cache
def _pickler() -> Any:
    class Pickler(import_extra("cloudpickle", "dask").Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            """A built-in judge goes as its settings, without its locks and loaded model."""
            built_in = type(value).__module__.startswith("fissure.judges.")
            if built_in and is_dataclass(value) and isinstance(value, Judge):
                settings = {f.name: getattr(value, f.name) for f in fields(value) if f.init}
                return partial(type(value), **settings), ()
            return super().reducer_override(value)

    return Pickler


def perform(permit_name: str, code: Code, arguments: bytes, seconds: float) -> Reply | FissureError:
    """Errors are returned: Dask would log a raised one, with the user's text, on the worker."""
    try:
        with _loading:
            plugin, loop = _load(code), _loop()
    except Exception as error:
        return EndpointStopped(f"A Dask worker cannot load the code: {error}")
    permit = import_extra("distributed", "dask").Event(permit_name)
    if not permit.is_set():
        return CallError("the Dask worker died during the call", retry=True)
    permit.clear()
    work: Callable[..., Awaitable[Reply]] = _judge if code.takes is None else _send

    async def call() -> Reply | FissureError:
        try:
            # An app that hangs must not keep the worker's thread from the calls behind it.
            with anyio.move_on_after(seconds):
                return await work(plugin, *pickle.loads(arguments))
            return CallError(f"no reply within {seconds:g} s")
        except FissureError as error:
            return error
        except Exception as error:
            return CallError(f"the worker raised {type(error).__name__}: {error}")

    outcome = asyncio.run_coroutine_threadsafe(call(), loop).result()
    with _loading, suppress(Exception):
        _load(code)  # Notes the files that the call has imported.
    return outcome


async def _send(target: Target, case: Any) -> Reply:
    started = time.perf_counter()
    reply = await target.send(case)
    # Timed here, so that a rule on latency does not see the cluster's queue.
    latency = round(time.perf_counter() - started, 6) if reply.latency is None else reply.latency
    # The coordinator may lack the packages whose objects are in the data.
    return replace(reply, data=plain(reply.data), latency=latency)


async def _judge(judge: Judge, *arguments: Any) -> Reply:
    return Reply(data=await call_function(judge.judge, *arguments), usage=Usage())


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the process: an async app's clients belong to the loop that first used them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="fissure-worker", daemon=True).start()
    return loop


@cache
def _importer(folder: Path) -> Any:
    """Shared, so that a target and a judge from one file import it once between them."""
    from fissure._bind.importing import Importer

    return Importer(folder)


def _load(code: Code) -> Any:
    from fissure.targets import PythonTarget

    source, key = code.source, (code.source, code.takes)
    if isinstance(source, str):
        folder, reference = _located(Path(source))
    if key not in _loaded:
        made = (
            _importer(folder).find(reference) if isinstance(source, str) else pickle.loads(source)
        )
        _packages[key] = str(getattr(made, "__module__", "")).partition(".")[0]
        if code.takes is not None:
            made = PythonTarget(call=made, takes=code.takes)
        elif not isinstance(made := made() if isinstance(made, type) else made, Judge):
            raise InputError(f"{made!r:.80} is not a judge: it has no `judge` method.")
        _loaded[key] = made
    # Testing the old code of an app that has since been fixed would give false findings.
    own = _importer(folder).take_turn() if isinstance(source, str) else []
    for file in {*own, *_files_in(_packages[key])}:
        if _versions.setdefault(file, text := file.read_bytes()) != text:
            raise InputError(f"{file} has changed since it was imported. Restart the workers.")
    return _loaded[key]


def _files_in(package: str) -> list[Path]:
    """Those that have been imported, wherever the package lies."""
    if package in ("fissure", "__main__"):
        return []
    names = (name for name in list(sys.modules) if name.partition(".")[0] == package)
    files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    return [Path(file) for file in files if file and file.endswith(".py")]


def _located(path: Path) -> tuple[Path, str]:
    """The coordinator's folder if this machine has the file there, or else the worker's own."""
    module = path.name.rpartition(":")[0]
    if not module.endswith(".py"):
        return (path.parent if path.parent.is_dir() else Path.cwd()), path.name
    for folder in (path.parent, Path.cwd()):
        if (folder / module).is_file():
            return folder, path.name
    raise InputError(f"there is no {module} in {path.parent}, or in its own folder, {Path.cwd()}.")
