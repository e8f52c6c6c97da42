"""Importing the user's code from `app.py:answer` or `package.module:answer`.

Python has one table of modules, and two configs may each have a `prompts.py`. So an importer puts
its own modules in place while it imports, and then gives back the names that others had. For as
long as its run lasts, its folder stays on the path, for what the app imports only when called.
"""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from fissure._files.text import read_bytes
from fissure._types.errors import InputError, suggest
from fissure._types.records import hashed

_lock = threading.RLock()
# The importers whose folders are on the path.
_open: list[Importer] = []
_scope: ContextVar[list[Importer] | None] = ContextVar("importers", default=None)
_ANY, _BY_NAME = "*", ("import_module", "__import__")
_INSTALLED = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]


def _after_fork() -> None:
    """The threads that were importing or running did not come along."""
    global _lock
    _lock = threading.RLock()
    for importer in _open:
        importer.is_running &= importer in (_scope.get() or ())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def importing(outlasts: bool = False) -> Iterator[None]:
    """What is imported inside the block leaves the path and the table of modules at its end.

    Code that `outlasts` the block, and imports its neighbours only when called, keeps its place.
    """
    importers: list[Importer] = []
    token = _scope.set(importers)
    try:
        yield
    finally:
        with suppress(ValueError):
            _scope.reset(token)
        for importer in importers:
            importer.is_running = False
            if not (outlasts and importer.late_names()):
                importer.close()


class Importer:
    """Imports for one config: each file once, and never what another config left behind."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.is_running = folder.resolve(), False
        # Its folders, each with the very text that it put on the path: others may have the same.
        self._entered: dict[Path, str] = {}
        self._adopted: list[Path] = []
        self._modules: dict[Path, ModuleType] = {}
        # The modules from its folders, by name, and those of others that stand aside for them.
        self._own: dict[str, ModuleType] = {}
        self._aside: dict[str, ModuleType] = {}
        self._before: frozenset[str] = frozenset()

    def find(self, reference: str) -> Any:
        source, _, name = (part.strip() for part in reference.rpartition(":"))
        if not source or not all(part.isidentifier() for part in name.split(".")):
            raise InputError("name a function as `app.py:answer` or `package.module:answer`.")
        with _lock:
            self._register()
            # Before its folder is on the path, where another run's late import would find it.
            self._require_apart({*self._entered, self._folder, (self._folder / source).parent})
            path = list(sys.path)
            self._set_adopted_aside()
            try:
                found: Any = self._import(source)
            finally:
                self._adopt([entry for entry in sys.path if entry not in path])
                self._note_own()
                sys.modules.update(self._aside)
                self._aside.clear()
            self._require_apart({*self._entered})
        for part in name.split("."):
            if not hasattr(found, part):
                names = [n for n, item in vars(found).items() if callable(item) and n[0] != "_"]
                raise InputError(f"{source} has no `{name}`. {suggest(part, names)}")
            found = getattr(found, part)
        return found

    def _import(self, source: str) -> ModuleType:
        path = (self._folder / source.replace("\\", "/")).resolve()
        code = read_bytes(path) if source.endswith(".py") else None
        try:
            for folder in [*self._entered] or [self._folder]:
                self._enter(folder)
            if code is None:
                self._modules[path] = importlib.import_module(source)
            elif path not in self._modules:
                self._modules[path] = self._import_file(path, code)
            return self._modules[path]
        except (Exception, SystemExit) as error:
            advice = "Mend it, so that Python can import it."
            if isinstance(error, ModuleNotFoundError):
                advice = f"Install it for the Python that runs fissure:  {sys.executable} -m pip"
                advice = f"Check the name. {advice} install ..."
            said = f"{source} does not import: {self._describe(error)}\n{advice}"
            raise InputError(said) from error

    def _import_file(self, path: Path, code: bytes) -> ModuleType:
        root = path.parent
        while (root / "__init__.py").is_file() and root != root.parent:
            root = root.parent
        self._enter(root)
        self._enter(path.parent)
        # It goes by the name that its siblings would import it under, so that they share it.
        parts = path.relative_to(root).with_suffix("").parts
        name = ".".join(parts)
        if (loaded := sys.modules.get(name)) and _file_of(loaded) == path:
            return loaded
        top = sys.modules.get(parts[0])
        foreign = top is not None and _root_of(top) != root
        if foreign or parts[0] in sys.stdlib_module_names or "." in path.stem:
            name = f"_fissure_app_{hashed(bytes(path))}"
        elif len(parts) > 1:
            return importlib.import_module(name)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            # Not through cached bytecode, which misses an edit made within the same second.
            exec(compile(code, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            sys.modules.pop(name, None)
            raise
        return module

    def _register(self) -> None:
        if self not in _open:
            loaded = {name for other in _open for name in other._own}
            self._before = frozenset(sys.modules.keys() - loaded)
            _open.append(self)
            if (scope := _scope.get()) is not None:
                scope.append(self)
                self.is_running = True

    def _enter(self, folder: Path) -> None:
        """Puts `folder` first on the path, and its namesakes aside. Those of a config that is no
        longer running stay away."""
        entry = self._entered.setdefault(folder, f"{folder}/"[:-1])
        sys.path[:] = [entry, *(other for other in sys.path if other is not entry)]
        for name in _names_in(folder) & sys.modules.keys() - {"__main__", "fissure"}:
            root = _root_of(module := sys.modules[name])
            if root is None or root in self._entered or _is_installed(root):
                continue
            owners = [other for other in _open if other._own.get(name) is module]
            is_stale = owners and not any(other.is_running for other in owners)
            for stale in [each for each in list(sys.modules) if each.partition(".")[0] == name]:
                taken = sys.modules.pop(stale)
                if not is_stale:
                    self._aside[stale] = taken
        for name, module in self._own.items():
            sys.modules.setdefault(name, module)
        importlib.invalidate_caches()

    def _adopt(self, entries: list[str]) -> None:
        """A folder nearby that the app has put on the path itself, such as `src`, is ours too."""
        for entry in entries:
            folder = Path(entry).resolve()
            is_near = folder.is_relative_to(self._folder.parent) and not _is_installed(folder)
            if is_near and folder not in self._entered:
                sys.path.remove(entry)
                self._adopted.append(folder)
                self._enter(folder)

    def _set_adopted_aside(self) -> None:
        """Which names it will look for in such a folder is not known until it does."""
        for other in (each for each in _open if each._folder != self._folder):
            for name, module in other._own.items():
                is_adopted = _root_of(other._own.get(name.partition(".")[0])) in other._adopted
                if is_adopted and sys.modules.get(name) is module:
                    self._aside[name] = sys.modules.pop(name)

    def _note_own(self) -> None:
        names = _names_in(*self._entered) & sys.modules.keys()
        tops = {name for name in names if _root_of(sys.modules.get(name)) in self._entered}
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in tops:
                self._own[name] = module
                # A package with no `__init__.py` would follow the path, into another's folder.
                if not isinstance(vars(module).get("__path__", []), list):
                    module.__path__ = list(module.__path__)
        self._own |= {module.__name__: module for module in self._modules.values()}

    def take_turn(self) -> None:
        """For a process that serves configs in turn: its modules come first again."""
        with _lock:
            for other in _open:
                other._note_own()
            for folder in self._entered:
                self._enter(folder)
            self._aside.clear()

    def late_names(self) -> set[str]:
        """The modules of its folders that its code imports inside a function, or by a text."""
        local, late = _names_in(*self._entered), set[str]()
        for name, module in self._own.items():
            with suppress(OSError, SyntaxError, ValueError):
                code = file.read_bytes() if (file := _file_of(module)) else b""
                late.update(_imported_late(ast.parse(code), name.partition(".")[0]))
        named = {module.__name__ for module in self._modules.values()}
        return late & local | (local - named if _ANY in late else set())

    def _require_apart(self, folders: set[Path]) -> None:
        """A late import gets whichever module has the name at that moment."""
        others = [o for o in _open if o.is_running and folders.isdisjoint(o._entered)]
        theirs = {name for other in others for name in _names_in(*other._entered)}
        ours = _names_in(*folders)
        roots = {name: _root_of(sys.modules[name]) for name in ours & sys.modules.keys()}
        taken = {n for n, r in roots.items() if r and r not in folders and not _is_installed(r)}
        if not (shared := ours & theirs | taken):
            return
        if late := shared & self.late_names().union(*(other.late_names() for other in others)):
            raise InputError(
                f"`{min(late)}` is imported inside a function, and both {self._folder} and other "
                "code in this process have a module of that name, so one would answer for the "
                "other. Import it at the top of the file, rename it, or use a process for each."
            )

    def close(self) -> None:
        """Takes back the folders that it put on the path, and the modules that came from them."""
        with _lock:
            self._note_own()
            _open.remove(self)
            ours = set(map(id, self._entered.values()))
            sys.path[:] = [entry for entry in sys.path if id(entry) not in ours]
            # A folder stays in use while the host or another run has it on the path.
            in_use = {Path(entry).resolve() for entry in sys.path if isinstance(entry, str)}
            gone = self._entered.keys() - in_use
            for name, module in self._own.items():
                is_ours = _root_of(self._own.get(name.partition(".")[0])) in gone
                is_ours = (is_ours and name not in self._before) or name.startswith("_fissure_app_")
                if is_ours and sys.modules.get(name) is module:
                    del sys.modules[name]

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, SyntaxError):
            return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
        own = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not set(self._entered).isdisjoint(Path(frame.filename).parents)
            and "site-packages" not in frame.filename
            and frame.filename != __file__
        ]
        place = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
        return f"{place}{type(error).__name__}: {error}"


def _names_in(*folders: Path) -> set[str]:
    """The modules and packages that they offer. A bare folder is one only once it is imported."""
    names: set[str] = set()
    for folder in folders:
        with suppress(OSError):
            entries = [entry for entry in folder.iterdir() if entry.stem.isidentifier()]
            inner = (entry for entry in entries if entry.is_dir())
            names |= {e.name for e in inner if e.name in sys.modules or any(e.glob("*.py"))}
            names |= {entry.stem for entry in entries if entry.suffix == ".py"}
    return names


def _is_installed(root: Path) -> bool:
    return any(map(root.is_relative_to, _INSTALLED)) or root.name.endswith("-packages")


def _imported_late(tree: ast.AST, package: str) -> Iterator[str]:
    kinds = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
    functions = (node for node in ast.walk(tree) if isinstance(node, kinds))
    for node in (inner for function in functions for inner in ast.walk(function)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield package if node.level else (node.module or "").partition(".")[0]
        elif isinstance(node, ast.Call) and node.args and ast.unparse(node.func).endswith(_BY_NAME):
            name = node.args[0].value if isinstance(node.args[0], ast.Constant) else _ANY
            yield str(name).partition(".")[0] or package


def _file_of(module: object) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if isinstance(file, str) else None


def _root_of(module: object) -> Path | None:
    """The folder that a top-level module or package was found in."""
    if packages := list(getattr(module, "__path__", ())):
        return Path(packages[0]).resolve().parent
    file = _file_of(module)
    return file.parent if file else None
