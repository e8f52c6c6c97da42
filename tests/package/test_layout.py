"""The rules of `docs/architecture.md` on imports and public names."""

import ast
import inspect
import re
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import fissure

ROOT = Path(fissure.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text(encoding="utf-8"))
    )
    for path in ROOT.rglob("*.py")
}
PUBLIC = [name for name in SOURCES if "._" not in name]


def imports_of(module):
    """Each module or name that it imports from fissure, inside functions too."""
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fissure"):
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name.startswith("fissure"))


def test_no_import_reaches_into_another_packages_private_module():
    reaching = [
        (module, imported)
        for module in SOURCES
        for imported in imports_of(module)
        if imported.split(".")[:2] != module.split(".")[:2]
        and any(part.startswith("_") for part in imported.split(".")[2:])
    ]
    assert reaching == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {
        module: {
            name if name in SOURCES else name.rpartition(".")[0] for name in imports_of(module)
        }
        for module in SOURCES
    }
    assert set(TopologicalSorter(graph).static_order()) >= set(SOURCES)


def test_every_class_in_a_public_signature_is_exported():
    packages = [import_module(name) for name in PUBLIC]
    exported = {name: getattr(package, name) for package in packages for name in package.__all__}
    classes = {
        node.name for tree in SOURCES.values() for node in tree.body if type(node) is ast.ClassDef
    }
    missing = set()
    for name, value in exported.items():
        members = inspect.getmembers(value) if inspect.isclass(value) else [(name, value)]
        for member, code in members:
            code = code.fget if isinstance(code, property) else code
            if member == "__init__" or not member.startswith("_"):
                hints = getattr(code, "__annotations__", {}).items()
                words = re.findall(r"\w+", str([hint for key, hint in hints if key[0] != "_"]))
                scope = getattr(code, "__globals__", {})
                # A name that is imported only for type checking is not in scope.
                used = (
                    w for w in classes.intersection(words) if inspect.isclass(scope.get(w, int))
                )
                missing |= {(name, member, word) for word in used}
    assert sorted(each for each in missing if each[2] not in exported) == []


def test_every_path_in_the_architecture_page_exists():
    repository = Path(__file__).parents[2]
    page = (repository / "docs" / "architecture.md").read_text(encoding="utf-8")
    paths = re.findall(r"`([\w/]+\.(?:py|rs))`", page)
    folders = (ROOT, repository, repository / "rust" / "src")
    assert len(paths) > 30
    assert [path for path in paths if not any((f / path).is_file() for f in folders)] == []
