"""Importing the user's code from `app.py:answer` or `package.module:answer`."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from fissure._files.text import read_bytes
from fissure._types.errors import InputError, suggest
from fissure._types.records import hashed

# Each folder that was put on `sys.path`, with the modules that the process had before that.
_folders: dict[Path, frozenset[str]] = {}


class Importer:
    """Imports for one config: each file once, and never what another config left behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._entered: set[Path] = set()
        self._modules: dict[Path, ModuleType] = {}

    def find(self, reference: str) -> Any:
        source, _, name = (part.strip() for part in reference.rpartition(":"))
        if not source or not all(part.isidentifier() for part in name.split(".")):
            raise InputError("name a function as `app.py:answer` or `package.module:answer`.")
        found: Any = self._import(source)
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
            self._enter(self._folder)
            # Standard output may be reserved for `--json`.
            with redirect_stdout(sys.stderr):
                if code is None:
                    return importlib.import_module(source)
                if path not in self._modules:
                    self._modules[path] = self._import_file(path, code)
                return self._modules[path]
        except (Exception, SystemExit) as error:
            raise InputError(f"{source} does not import: {self._describe(error)}") from error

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

    def _enter(self, folder: Path) -> None:
        """Makes `folder` importable, and forgets the namesakes that earlier configs imported."""
        if folder in self._entered:
            return
        for name, module in list(sys.modules.items()):
            if "." in name or not ((folder / f"{name}.py").is_file() or (folder / name).is_dir()):
                continue
            root = _root_of(module)
            if root in _folders and root not in self._entered and name not in _folders[root]:
                for stale in [n for n in sys.modules if n.partition(".")[0] == name]:
                    del sys.modules[stale]
        self._entered.add(folder)
        _folders.setdefault(folder, frozenset(sys.modules))
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        importlib.invalidate_caches()

    def _describe(self, error: BaseException) -> str:
        if isinstance(error, SyntaxError):
            return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}"
        own = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not self._entered.isdisjoint(Path(frame.filename).parents)
            and "site-packages" not in frame.filename
            and frame.filename != __file__
        ]
        place = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
        return f"{place}{type(error).__name__}: {error}"


def _file_of(module: object) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).resolve() if isinstance(file, str) else None


def _root_of(module: object) -> Path | None:
    """The folder that a top-level module or package was found in."""
    if packages := list(getattr(module, "__path__", ())):
        return Path(packages[0]).resolve().parent
    file = _file_of(module)
    return file.parent if file else None
