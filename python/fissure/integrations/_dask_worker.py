"""What runs on a Dask worker: loading the user's code once for each run, and making one call."""

from __future__ import annotations

import asyncio
import gc
import inspect
import io
import os
import pickle
import socket
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import anyio

from fissure._calls.threads import call_function
from fissure._config.bind.importing import Importer
from fissure._types.cases import Reply, Usage
from fissure._types.endpoints import Target
from fissure._types.errors import CallError, EndpointStopped, FissureError, InputError, import_extra
from fissure._types.records import plain
from fissure._types.rules import Judge
from fissure.targets import PythonTarget

Takes = Literal["text", "case"]
_loading = threading.Lock()


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


class Code:
    """A path that ends in `module:name`, or a pickle. With no `takes`, it is a judge.

    `package` is the user's own, wherever a worker has it installed.
    """

    def __init__(self, source: bytes | str, takes: Takes | None, module: str) -> None:
        self.source, self.takes, self.package = source, takes, module.partition(".")[0]
        self.sender = _this_process()

    @classmethod
    def of(cls, value: Any, takes: Takes | None) -> Code:
        if isinstance(value, str | Path):
            module, _, name = Path(value).name.rpartition(":")
            if not module or not all(part.isidentifier() for part in name.split(".")):
                raise InputError("write `call` as `app.py:answer` or `package.module:answer`.")
            return cls(Path(value).absolute().as_posix(), takes, module * (module[-3:] != ".py"))
        # Any other object may be a framework's, such as a chain.
        is_own = takes is None or inspect.isfunction(value)
        try:
            return cls(cls.packed(value), takes, value.__module__ if is_own else "")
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


def perform(
    permit_name: str, run: str, code: Code, arguments: bytes, seconds: float
) -> Reply | FissureError:
    """Errors are returned: Dask would log a raised one, with the user's text, on the worker."""
    try:
        with _loading:
            plugin, loop = _loaded.plugin(run, code), _loop()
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

    with _loaded.noting_imports():
        return asyncio.run_coroutine_threadsafe(call(), loop).result()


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


class _Loaded:
    """The user's code in this process. A new run imports it afresh, as a run on one machine does,
    so that it reads today's prompt and is today's code."""

    def __init__(self) -> None:
        self._runs: set[str] = set()
        self._plugins: dict[tuple[str, bytes | str, Takes | None], Any] = {}
        # Shared, so that a target and a judge from one file import it once between them.
        self._importers: dict[Path, Importer] = {}
        self._renewed: set[str] = set()
        self._imported: set[str] = set()

    def plugin(self, run: str, code: Code) -> Any:
        if run not in self._runs:
            self._runs.add(run)
            self._forget()
        if (key := (run, code.source, code.takes)) not in self._plugins:
            # A worker in the user's own process leaves alone what the user has imported.
            if code.package not in self._renewed and code.sender != _this_process():
                self._renewed.add(code.package)
                _unload(code.package)
            with self.noting_imports():
                self._plugins[key] = self._made(code)
        if isinstance(code.source, str):
            self._importer(_located(Path(code.source))[0]).take_turn()
        return self._plugins[key]

    @contextmanager
    def noting_imports(self) -> Iterator[None]:
        before = set(sys.modules)
        try:
            yield
        finally:
            self._imported |= {name for name in set(sys.modules) - before if "." not in name}

    def _forget(self) -> None:
        self._plugins.clear()
        while self._importers:
            self._importers.popitem()[1].close()
        while self._imported:
            if not _is_library(package := self._imported.pop()):
                _unload(package)
        self._renewed.clear()
        gc.collect()  # A model's memory is free before the next one loads.

    def _importer(self, folder: Path) -> Importer:
        return self._importers.setdefault(folder, Importer(folder))

    def _made(self, code: Code) -> Any:
        if isinstance(code.source, str):
            folder, reference = _located(Path(code.source))
            made = self._importer(folder).find(reference)
        else:
            made = pickle.loads(code.source)
        if code.takes is not None:
            return PythonTarget(call=made, takes=code.takes)
        if not isinstance(made := made() if isinstance(made, type) else made, Judge):
            raise InputError(f"{made!r:.80} is not a judge: it has no `judge` method.")
        return made


_loaded = _Loaded()


def _files_of(package: str) -> dict[str, Path]:
    """Of its modules that have been imported. A namespace package counts as plain Python."""
    modules = {n: m for n, m in sys.modules.copy().items() if n.partition(".")[0] == package}
    return {
        name: Path(getattr(module, "__file__", None) or "__init__.py")
        for name, module in modules.items()
    }


def _is_library(package: str) -> bool:
    return any(
        file.suffix != ".py" or any(folder.endswith("-packages") for folder in file.parts)
        for file in _files_of(package).values()
    )


def _unload(package: str) -> None:
    """Compiled modules cannot be imported twice, so they stay."""
    if package not in ("fissure", "__main__", *sys.stdlib_module_names):
        for name, file in _files_of(package).items():
            if file.suffix == ".py":
                sys.modules.pop(name, None)


def _located(path: Path) -> tuple[Path, str]:
    """The coordinator's folder if this machine has the file there, or else the worker's own."""
    module = path.name.rpartition(":")[0]
    if not module.endswith(".py"):
        return (path.parent if path.parent.is_dir() else Path.cwd()), path.name
    for folder in (path.parent, Path.cwd()):
        if (folder / module).is_file():
            return folder, path.name
    raise InputError(f"there is no {module} in {path.parent}, or in its own folder, {Path.cwd()}.")
