"""Writes docs/reference.md and fissure.schema.json from the code: `make docs`.

A type's entry is its docstring and its annotated keywords. A command's is its purpose and flags.
"""

import argparse
import inspect
import json
import runpy
import textwrap
from pathlib import Path
from typing import Literal, get_args, get_origin

from fissure._cli.main import COMMANDS, configure
from fissure._config.bind.plugins import ANY_OTHER, REQUIRED, keywords_of
from fissure._config.bind.rules import RULE_KEYWORDS
from fissure._config.load import KEYS
from fissure._files.seeds import SeedFile
from fissure._plugins import find_plugin, plugin_names
from fissure._types.endpoints import Limits
from fissure._types.job import Budget, SearchSettings
from fissure._types.rules import Rule
from fissure.guards import MeaningGuard
from fissure.judges import ModelJudge

ROOT = Path(__file__).parents[1]
ROLES = ("targets", "rules", "operators", "guards", "judges", "models", "studies")
SECTIONS = {"seeds": SeedFile, "budget": Budget, "search": SearchSettings, "guard": MeaningGuard}
# These have only the first paragraph of their docstring.
BRIEF = ("targets", "operators", "guards", "studies")
# Classes whose keys are listed once, and named by those that inherit them.
BASES = {Limits: "the limits", ModelJudge: "those of `model`"}
HEAD = """\
# Reference

`make docs` writes this page. Keys are in brackets: a bold one is required, and `key=a|b` has the
default first. In Python, each type has the same keywords, in `fissure.targets`, `fissure.rules`
and so on. Its `help()` says more of a target, an operator, a guard or a study.
"""


def inside(annotation):
    yield annotation
    for each in get_args(annotation):
        yield from inside(each)


def key(name, annotation, default):
    literals = (each for each in inside(annotation) if get_origin(each) is Literal)
    choices = [choice for literal in literals for choice in get_args(literal)]
    if default is REQUIRED:
        return f"**`{name}{'=' * bool(choices)}{'|'.join(choices)}`**"
    if isinstance(default, tuple) and default:
        return f"`{name}=[{','.join(map(str, default))}]`"
    shown = []
    if isinstance(default, str | int | float) and default != "":
        shown = [default if isinstance(default, str) else json.dumps(default).removesuffix(".0")]
    values = "|".join(dict.fromkeys([*shown, *choices]))
    return f"`{name}{'=' * bool(values)}{values}`"


def entry(name, factory, nested, keywords=None, is_brief=False):
    keywords, also = dict(keywords or keywords_of(factory)), []
    for base, words in BASES.items():
        if isinstance(factory, type) and issubclass(factory, base) and factory is not base:
            shared = keywords_of(base)
            keywords = {k: v for k, v in keywords.items() if v != shared.get(k)}
            also.append(words)
    for own, (annotation, _) in keywords.items():
        for each in inside(annotation):
            if hasattr(each, "__dataclass_fields__") and each not in nested.values():
                nested.setdefault(own, each)
    keys = [key(own, *keyword) for own, keyword in keywords.items() if own != ANY_OTHER]
    paragraphs = inspect.cleandoc(factory.__doc__).split("\n\n")
    text = " ".join(" ".join(paragraphs[:1] if is_brief else paragraphs).split())
    listed = f" ({', '.join(keys + also)})" * bool(keys + also)
    return wrapped(f"**{name}**: {text}{listed}")


def wrapped(text):
    options = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(text, 100, initial_indent="- ", subsequent_indent="  ", **options)


def config():
    nested = {}
    yield "\n## The config\n"
    yield from (wrapped(f"`{name}`: {meaning}") for name, meaning in KEYS.items())
    yield "\n### Sections\n"
    yield from (entry(name, record, nested) for name, record in SECTIONS.items())
    yield entry("every rule", Rule, nested, RULE_KEYWORDS)
    yield entry("limits", Limits, nested)
    plugins = {r: {n: find_plugin(r, n) for n in plugin_names(r)} for r in ROLES}
    for role, types in plugins.items():
        yield f"\n### {role.capitalize()}\n"
        for name, factory in types.items():
            yield entry(name, factory, nested, is_brief=role in BRIEF)
    yield "\n### Nested keys\n"
    done = {factory for types in plugins.values() for factory in types.values()}
    while left := {name: record for name, record in nested.items() if record not in done}:
        yield from (entry(name, record, nested) for name, record in left.items())
        done |= {*left.values()}


def command(name, purpose, parser):
    actions = [action for action in parser._actions if action.dest != "help"]
    if actions and isinstance(group := actions[0], argparse._SubParsersAction):
        for each in group._choices_actions:
            yield from command(f"{name} {each.dest}", each.help, group.choices[each.dest])
        return
    places = (action for action in actions if not action.option_strings)
    named = (f"[{a.metavar}]" if a.nargs in ("?", "*") else a.metavar for a in places)
    flags = ", ".join(f"`{a.option_strings[0]}`" for a in actions if a.option_strings)
    usage = " ".join(["fissure", name, *named])
    yield wrapped(f"**{usage}**: {purpose[0].upper()}{purpose[1:]}. {flags}")


def files():
    lines = [HEAD.rstrip(), *config(), "\n## Commands\n", "`--help` explains each flag.\n"]
    for name, purpose in COMMANDS.items():
        configure(name, parser := argparse.ArgumentParser())
        lines += command(name, purpose, parser)
    schema = runpy.run_path(str(ROOT / "docs" / "schema.py"))["config_schema"]()
    return {
        ROOT / "docs" / "reference.md": "\n".join(lines) + "\n",
        ROOT / "fissure.schema.json": json.dumps(schema, indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
