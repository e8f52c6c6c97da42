"""A whole config, read one section at a time, and checked against its seeds."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import fissure.judges
from fissure._bind.plugins import (
    Context,
    bind,
    build_plugin,
    factory_of,
    keywords_of,
    read,
    type_of,
)
from fissure._bind.rules import read_rules
from fissure._bind.setting import REFERENCE, SHOWN_KEYS, Setting
from fissure._config.digests import digest_of, fields_named_by
from fissure._files.seeds import SeedFile, collect_seeds, read_seeds, respelled
from fissure._files.structured import read_yaml
from fissure._files.tables import placed_items
from fissure._plugins import find_plugin, plugin_names
from fissure._types.cases import Seed
from fissure._types.drafts import CostlyOperator, Guard, Operator, RewriteGuard
from fissure._types.endpoints import Target
from fissure._types.errors import InputError, suggest
from fissure._types.job import Budget, Job, SearchSettings
from fissure._types.rules import Judge, Rule
from fissure._types.studies import Study

VERSION = 1
REQUIRED_KEYS = ("seeds", "target", "rules")
KEYS = (
    *REQUIRED_KEYS,
    *("version", "judges", "models", "operators", "guard", "studies", "budget", "search"),
    *("require_exercised", "calibration"),
)
# A rule may be meant for some seeds only. A gap in no more than this share looks like a slip.
_STRAGGLERS = 0.25


def load_job(path: str | Path) -> Job:
    """Everything that the config file at `path` describes."""
    return load_config(path).job()


def load_config(path: str | Path) -> Config:
    """The config file at `path`, for a command that needs only some of it."""
    path = Path(path)
    data = read_yaml(path)
    if not isinstance(data, dict):
        raise InputError(f"{path}: a config has the keys {', '.join(REQUIRED_KEYS)}. It has none.")
    rules = data.get("rules")
    entries = [e for e in (rules if isinstance(rules, list) else [rules]) if isinstance(e, dict)]
    sought = str([entry.get(key) for entry in entries for key in SHOWN_KEYS])
    canaries = frozenset(name for name, _ in REFERENCE.findall(sought))
    return Config(Setting(data, file=path, canaries=canaries))


def job_from_arguments(**arguments: Any) -> Job:
    """Takes the config's keys, each as plain objects or in the config's form. None means absent."""
    for key in ("rules", "operators", "studies"):
        value = arguments.get(key)
        if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
            arguments[key] = list(value)
    return Config(Setting(arguments)).job()


class Config:
    """Nothing is imported, read or taken from the environment until its section is asked for."""

    def __init__(self, root: Setting) -> None:
        self._root = root
        if (version := root.get("version")) and version.text() != str(VERSION):
            raise version.error(f"this fissure reads version {VERSION} configs. Upgrade it.")
        root.allow_only([*KEYS, *(key for key in root.raw if key.startswith(("x-", "$schema")))])
        folder = root.file.parent.absolute() if root.file else Path.cwd()
        self.context = Context(folder, models=root.get("models"), judges=root.get("judges"))

    def job(self) -> Job:
        for key in REQUIRED_KEYS:
            self._required(key)
        # What is quick to refuse comes before the import of the app, which may take long.
        budget, search = self.budget(), self.search()
        seeds, warnings = self._seeds
        operators, studies = self.operators(), self.studies()
        guard, rewrite_guard = self.guards()
        for name in self.context.names("models"):
            self.context.named("models", name)
        self.judges()
        rules, target = self.rules(), self.target()
        if any(seed.audio for seed in seeds) or any(o.name == "audio" for o in operators or ()):
            from fissure.voice._target import require_voice

            require_voice(target, seeds, operators or ())
        plugins = [target, rules, operators, studies, guard]
        seeds = respelled(seeds, fields_named_by(plugins, self.context))
        check_target_fields(target, self._required("target"), seeds)
        model = getattr(target, "model", None)
        kinship = fissure.judges.judge_warnings(model if isinstance(model, str) else None, rules)
        exercised = self._root.get("require_exercised")
        return Job(
            seeds=seeds,
            target=target,
            rules=rules,
            operators=operators,
            guard=guard,
            rewrite_guard=rewrite_guard,
            studies=studies,
            budget=budget,
            search=search,
            require_exercised=bool(exercised and read(bool, exercised, self.context)),
            config=self._root.file.resolve() if self._root.file else None,
            rule_digests=self.rule_digests(rules),
            warnings=(*warnings, *check_rule_fields(self._rules, seeds), *kinship),
        )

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
        return collect_seeds(numbered, "seeds", self.context.folder)

    def target(self) -> Target:
        section = self._required("target")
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
        return read_rules(self._required("rules"), self.context)

    def rules(self, *, calibrated: bool = True) -> list[Rule]:
        rules = [rule for rule, _ in self._rules]
        if calibrated and (section := self._root.get("calibration")):
            with section.blamed():
                return fissure.judges.calibrated(rules, read(Path, section, self.context))
        return rules

    def rule_digests(self, rules: Iterable[Rule]) -> dict[str, str]:
        return {rule.id: digest_of(rule, self.context) for rule in rules}

    def judges(self) -> dict[str, Judge]:
        return {name: self.context.named("judges", name) for name in self.context.names("judges")}

    def operators(self) -> list[Operator | CostlyOperator] | None:
        if (section := self._root.get("operators")) is None:
            return None
        operators = []
        for entry in section.items():
            made = self._operator(entry)
            for operator in made if isinstance(made, list | tuple) else [made]:
                if not isinstance(operator, Operator | CostlyOperator):
                    raise entry.error("an operator has a `name`, and `propose` or `generate`.")
                operators.append(operator)
        return operators

    def _operator(self, entry: Setting) -> Any:
        made = entry.raw
        if entry.is_mapping or isinstance(made, str):
            if type_of(entry, [*plugin_names("operators"), "python"]) != "python":
                return bind(factory_of("operators", entry), entry, self.context, others=["type"])
            if not entry.is_mapping or (call := entry.get("call")) is None:
                raise entry.error('`call` is missing, as in  call: "ops.py:MyOperator"')
            with call.blamed():
                made = call.raw
                made = self.context.importer.find(call.text()) if isinstance(made, str) else made
        if isinstance(made, type) or (callable(made) and entry.is_mapping):
            return bind(made, entry, self.context, others=["type", "call"])
        if entry.is_mapping:
            entry.allow_only(["type", "call"])
        return made

    def studies(self) -> list[Study]:
        section = self._root.get("studies")
        return [
            entry.raw
            if isinstance(entry.raw, Study)
            else build_plugin("studies", entry, self.context)
            for entry in (section.items() if section else ())
        ]

    def guards(self) -> tuple[Guard | None, RewriteGuard | None]:
        """The meaning guard and the guard on rewrites, each None unless the config sets it up."""
        if (section := self._root.get("guard")) is None:
            return None, None
        if isinstance(section.raw, Guard):
            return section.raw, None
        if isinstance(section.raw, RewriteGuard):
            return None, section.raw
        from fissure.guards import MeaningGuard

        section.allow_only([*keywords_of(MeaningGuard), "rewrites"])
        guard = bind(MeaningGuard, section, self.context, others=["rewrites"])
        if (rewrites := section.get("rewrites")) is None:
            return guard, None
        if isinstance(rewrites.raw, RewriteGuard):
            return guard, rewrites.raw
        return guard, build_plugin("guards", rewrites, self.context)

    def budget(self) -> Budget:
        if (section := self._root.get("budget")) is None:
            return Budget()
        if section.is_mapping or isinstance(section.raw, Budget):
            budget: Budget = read(Budget, section, self.context)
            return budget
        with section.blamed():
            return Budget(calls=read(int, section, self.context))

    def search(self) -> SearchSettings:
        section = self._root.get("search")
        return read(SearchSettings, section, self.context) if section else SearchSettings()


def _shortest(path: Path) -> Path:
    """Relative to the working folder where it lies inside, since errors show it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def check_rule_fields(rules: Sequence[tuple[Rule, Setting]], seeds: Sequence[Seed]) -> list[str]:
    """Refuses a field that no seed has, and warns of gaps that look unintended."""
    warnings = []
    untested = {seed.id for seed in seeds}
    for rule, entry in rules:
        _without("arguments_field", rule, entry, seeds)
        without = _without("seed_field", rule, entry, seeds)
        untested &= set(without)
        if 0 < len(without) <= _STRAGGLERS * len(seeds):
            warnings.append(
                f"rule `{rule.id}`: {len(without)} of {len(seeds)} seeds have no "
                f"`{_named('seed_field', rule)}`, the first being `{without[0]}`."
            )
    if untested:
        first = next(seed.id for seed in seeds if seed.id in untested)
        warnings.append(
            f"{len(untested)} of {len(seeds)} seeds have no value for any rule's `seed_field`, "
            f"the first being `{first}`."
        )
    return warnings


def check_target_fields(target: object, section: Setting, seeds: Sequence[Seed]) -> None:
    """Refuses a `{{seed.fields.NAME}}` that no seed could fill."""
    known = {field for seed in seeds for field in seed.fields}
    if unknown := sorted(set(getattr(target, "seed_fields", ())) - known):
        raise section.error(f"no seed has the field `{unknown[0]}`. {suggest(unknown[0], known)}")


def _named(key: str, rule: Rule) -> object:
    return getattr(rule.check or rule.judge, key, None)


def _without(key: str, rule: Rule, entry: Setting, seeds: Sequence[Seed]) -> list[str]:
    """The ids of the seeds that lack the field which `key` names. It must not be all of them."""
    name = _named(key, rule)
    if not isinstance(name, str):
        return []
    without = [seed.id for seed in seeds if seed.fields.get(name) in (None, "")]
    if len(without) == len(seeds):
        known = {field for seed in seeds for field in seed.fields}
        hint = "Its column is empty." if name in known else suggest(name, known)
        at = entry.get(key) if entry.is_mapping else None
        raise (at or entry).error(f"no seed has the field `{name}`. {hint}")
    return without
