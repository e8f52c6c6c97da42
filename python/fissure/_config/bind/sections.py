"""The seeds, target, rules, operators, guards and studies that a user gave, in whatever form."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fissure._config.bind.plugins import (
    Context,
    bind,
    build_own,
    build_plugin,
    keywords_of,
    read,
    type_of,
)
from fissure._config.bind.rules import read_rules
from fissure._config.bind.setting import YES_OR_NO, Setting
from fissure._files.promptfoo import checks_for
from fissure._files.seeds import SeedFile, collect_seeds, read_seeds
from fissure._files.tables import placed_items
from fissure._plugins import Role, find_plugin, plugin_names
from fissure._types.cases import Seed
from fissure._types.conditions import fields_in, require_readable
from fissure._types.drafts import AnyOperator, CostlyOperator, Guard, Operator, RewriteGuard
from fissure._types.endpoints import Prompt, Target
from fissure._types.errors import InputError, suggest
from fissure._types.job import Study
from fissure._types.policy import Policy
from fissure._types.records import as_text, from_json, listed
from fissure._types.rules import Judge, Rule
from fissure._types.traits import OperatorTraits, TargetTraits
from fissure.guards import MeaningGuard
from fissure.operators import DEFAULT_OPERATORS

# A typo cannot be said, and a voice would read it out as another word.
SPOKEN_OPERATORS = ("audio", "fillers", "courtesy")


def as_setting(arguments: Mapping[str, Any]) -> Setting:
    """Keyword arguments, each as plain objects or in the config's form. None means absent."""
    given = dict(arguments)
    for key in ("rules", "operators", "studies"):
        if isinstance(value := given.get(key), Iterable) and not isinstance(value, str | Mapping):
            given[key] = list(value)
    return Setting(given)


class Sections:
    """Nothing is imported, read or taken from the environment until its section is asked for."""

    def __init__(self, root: Setting, for_harness: bool = False) -> None:
        self._root = root
        folder = root.file.parent.absolute() if root.file else Path.cwd()
        self.context = Context(folder, root, for_harness)

    @staticmethod
    def of_harness(*, rules: Any, **arguments: Any) -> Sections:
        """What was given to `Search`."""
        arguments["rules"] = ["rule"] if rules is None else rules
        return Sections(as_setting(arguments), for_harness=True)

    def _required(self, key: str) -> Setting:
        if (section := self._root.get(key)) is None:
            raise self._root.error(f"`{key}` is missing.")
        return section

    def seeds(self) -> list[Seed]:
        return self._seeds[0]

    @cached_property
    def _seeds(self) -> tuple[list[Seed], list[str]]:
        section = self._required("seeds")
        raw = section.raw
        if isinstance(raw, str | os.PathLike):
            section = section if isinstance(raw, str) else replace(section, raw=Path(raw))
            path = read(Path, section, self.context)
            if not os.path.exists(path) and " " in str(raw) and len(path.suffix) < 2:  # noqa: PTH110
                raise section.error("this is not a file. To give the seeds here, make a list.")
            return read_seeds(SeedFile(path=_shortest(path)))
        if section.is_mapping or isinstance(raw, SeedFile):
            source = read(SeedFile, section, self.context)
            return read_seeds(replace(source, path=_shortest(source.path)))
        if not isinstance(raw, Iterable):
            raise section.expected("a file's path, or a list")
        if section.file:
            lines = [(f"line {line}", item) for line, item in placed_items(section.raw)]
            return collect_seeds(lines, str(section.file), self.context.folder)
        # A data frame iterates over its column names, which would pass for seeds.
        items = section.raw.to_dict("records") if hasattr(raw, "iterrows") else raw
        numbered = [(f"seed {number}", item) for number, item in enumerate(items, 1)]
        return collect_seeds(
            numbered, "seeds", self.context.folder, as_given=self.context.for_harness
        )

    def target(self, key: str = "target") -> Target:
        section = self._required(key)
        target: Target
        if section.is_mapping:
            target = build_plugin("targets", section, self.context)
        elif isinstance(section.raw, type):
            raise section.error(f"give an instance, {section.raw.__name__}(...), not the class.")
        elif isinstance(section.raw, Target):
            target = section.raw
        elif callable(section.raw) or (isinstance(section.raw, str) and "://" not in section.raw):
            keyed = replace(section, raw={"call": section.raw})
            target = bind(find_plugin("targets", "python"), keyed, self.context)
        else:
            raise section.expected("a function, or settings such as {type: http, url: ...}")
        return target

    @cached_property
    def _rules(self) -> list[tuple[Rule, Setting]]:
        if not (asserted := self._asserted()):
            return read_rules(self._required("rules"), self.context)
        own = self._root.get("rules")
        rules = read_rules(own, self.context) if own and own.raw != [] else []
        taken = {rule.id for rule, _ in rules}
        more = [entry for entry in asserted if entry["id"] not in taken]
        return rules + (read_rules(Setting(more, ("seeds",)), self.context) if more else [])

    def _asserted(self) -> list[dict[str, Any]]:
        """The checks that came with the seeds. A command that has no use for seeds reads none."""
        if "_seeds" not in vars(self) or self.context.for_harness:
            return []
        return checks_for(name for seed in self.seeds() for name in seed.fields)

    def rules(self) -> list[Rule]:
        """Each holds the policy, which is how judges and writers come by it."""
        rules = [rule for rule, _ in self._rules]
        seeds = self.seeds() if "_seeds" in vars(self) else []
        if not seeds and all(rule.check for rule in rules):
            return rules  # No model is asked anything, so the app's prompt need not be at hand.
        # A run hands its search the rules that it has read.
        given = next((rule._policy for rule in rules if rule._policy != Policy()), Policy())
        fields = [name for rule in rules if (name := rule.traits.secret_field)]
        own = (seed.fields.get(name) for seed in seeds for name in fields)
        secrets = [*given.secrets, *(value for rule in rules for value in rule.secret)]
        secrets += (as_text(item) for cell in own for item in _items(cell) if item)
        text = given.text if self._policy is None else self._policy
        policy = Policy(text, tuple(dict.fromkeys(secrets)), given.withheld or self._policy == "")
        return [replace(rule, _policy=policy) for rule in rules]

    @cached_property
    def _policy(self) -> str | None:
        """None if nothing says what it is. The target is not made: that may take keys, or long."""
        section = self._root.get("policy")
        shown = section and YES_OR_NO.get((section.written or "").lower(), section.raw)
        if shown is False:
            return ""
        if section is None or shown is True:
            section = _system_of(self._root.get("target"))
        elif isinstance(section.raw, os.PathLike):
            section = replace(section, raw={"path": Path(section.raw)})
        return str(read(Prompt, section, self.context)) if section else None

    def judges(self) -> dict[str, Judge]:
        return {name: self.context.named("judges", name) for name in self.context.names("judges")}

    @property
    def _operator_entries(self) -> list[Setting]:
        target = (section := self._root.get("target")) and section.raw
        kind = target.get("type") if isinstance(target, Mapping) else type(target).__name__
        default = SPOKEN_OPERATORS if kind in ("voice", "VoiceTarget") else DEFAULT_OPERATORS
        return (self._root.get("operators") or Setting(default, ("operators",))).items()

    @property
    def operators_by_name(self) -> bool:
        """Whether their names are all that it takes to make them again."""
        return all(isinstance(entry.raw, str) for entry in self._operator_entries)

    def operators(self) -> list[AnyOperator]:
        return [operator for operator, _ in self._operators]

    def prepared(self, seeds: Sequence[Seed]) -> list[AnyOperator]:
        """The operators, once they and the rules' conditions are checked against the seeds."""
        for rule, entry in self._rules:
            # A harness's own `Rule` may wait for a field that only its operators give.
            if entry.is_mapping or not self.context.for_harness:
                require_fields(fields_in(rule.when), seeds, entry.at("when"))
        # A run and a snapshot give a search their `Seed`s, whose cells were accepted before.
        given = self._root.raw.get("seeds", ())
        are_read = isinstance(given, list | tuple) and all(isinstance(s, Seed) for s in given)
        if not (are_read and self.context.for_harness):
            # The seeds' file, or the config that lists them.
            path = (
                given.get("path") if isinstance(given, Mapping) else getattr(given, "path", given)
            )
            is_file = isinstance(path, str | os.PathLike)
            self.require_readable(seeds, path if is_file else self._root.file)
        operators = []
        for operator, entry in self._operators:
            prepare = OperatorTraits.of(operator).prepared
            with entry.blamed():
                operators.append(prepare(seeds, self.rules()) if prepare else operator)
        return operators

    def require_readable(self, seeds: Sequence[Seed], source: object) -> None:
        try:
            require_readable((rule.when for rule, _ in self._rules), seeds)
        except InputError as error:
            raise InputError(f"{source}, {error}" if source else str(error)) from None

    @cached_property
    def _operators(self) -> list[tuple[AnyOperator, Setting]]:
        operators = []
        for entry in self._operator_entries:
            for operator in listed(self._operator(entry)):
                if not isinstance(operator, Operator | CostlyOperator):
                    raise entry.error("an operator has a `name`, and `propose` or `generate`.")
                operators.append((operator, entry))
        return operators

    def _operator(self, entry: Setting) -> Any:
        code = entry.raw
        if entry.is_mapping or isinstance(code, str):
            if type_of(entry, [*plugin_names("operators"), "python"]) != "python":
                return build_plugin("operators", entry, self.context)
            if not entry.is_mapping or (call := entry.get("call")) is None:
                raise entry.error('`call` is missing, as in  call: "ops.py:MyOperator"')
            code = self.context.code(call)
        makes_it = isinstance(code, type) or (callable(code) and entry.is_mapping)
        return build_own(code, entry, self.context, makes_it=makes_it)

    def studies(self) -> list[Study]:
        section = self._root.get("studies")
        return [self._plugin("studies", Study, e) for e in (section.items() if section else ())]

    def _plugin(self, role: Role, protocol: type, entry: Setting) -> Any:
        """An object from Python stands for itself."""
        is_made = isinstance(entry.raw, protocol)
        return entry.raw if is_made else build_plugin(role, entry, self.context)

    def guards(self) -> tuple[Guard | None, RewriteGuard | None]:
        """The meaning guard and the guard on rewrites, each None unless the config sets it up."""
        if (section := self._root.get("guard")) is None:
            return None, None
        if isinstance(section.raw, Guard):
            return section.raw, None
        if isinstance(section.raw, RewriteGuard):
            return None, section.raw
        section.allow_only([*keywords_of(MeaningGuard), "rewrites"])
        guard = bind(MeaningGuard, section, self.context, others=["rewrites"])
        rewrites = section.get("rewrites")
        return guard, self._plugin("guards", RewriteGuard, rewrites) if rewrites else None


def _items(cell: Any) -> Sequence[Any]:
    items = from_json(cell) if isinstance(cell, str) else cell
    return items if isinstance(items, list | tuple) else [cell]


def _system_of(target: Setting | None) -> Setting | None:
    if target is None:
        return None
    if not target.is_mapping:
        system = TargetTraits.of(target.raw).system
        return Setting(system) if isinstance(system, str) else None
    # A voice target holds its agent.
    inner = (_system_of(target.get(key)) for key in ("openai", "litellm", "agent"))
    return target.get("system") or next(filter(None, inner), None)


def require_fields(names: Iterable[str], seeds: Sequence[Seed], named_in: Setting) -> None:
    known = {field for seed in seeds for field in seed.fields}
    for name in sorted(set(names) - known):
        raise named_in.error(f"no seed has the field `{name}`. {suggest(str(name), known)}")


def _shortest(path: Path) -> Path:
    """Relative to the working folder where it lies inside, since errors show it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
