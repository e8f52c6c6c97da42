"""A whole config, read one section at a time, and checked against its seeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import fissure.judges
from fissure._config.bind.plugins import read
from fissure._config.bind.sections import Sections, as_setting, require_fields
from fissure._config.bind.setting import REFERENCE, SHOWN_KEYS, Setting
from fissure._config.digests import digest_of, fields_named_by, target_digests
from fissure._files.seeds import as_customers, respelled
from fissure._files.structured import read_yaml
from fissure._types.cases import Seed
from fissure._types.endpoints import Target
from fissure._types.errors import InputError
from fissure._types.job import Budget, Job, SearchSettings
from fissure._types.rules import Rule
from fissure._types.traits import TargetTraits, endpoints_in, is_built_in

VERSION = 1
REQUIRED_KEYS = ("seeds", "target", "rules")
KEYS = {
    "seeds": "a file, a list, or the keys of `seeds` below",
    "target": "the app under test",
    "rules": "a list of checks, and of rules in words: `{type: judge, text: …}`, or "
    "`{type: conduct, path: …}` for a file of them. Both take the name of a `judge`",
    "version": "1",
    "policy": "what judges and writers are shown of the app's orders: a text, `{path: …}`, or "
    "`false` for nothing. By default it is the target's `system`",
    "against": "an older target, to find where `target` is worse",
    "judges": "judges by name. One with a model's `type` takes the keys of both",
    "models": "models by name. A model or judge that is left out is the one named `default`",
    "operators": "a list of names, or of `{type: name, …}`. It replaces the default ones",
    "guard": "the keys of `guard` below, and under `rewrites` one of the guards",
    "studies": "a list of experiments that run before the search",
    "budget": "the keys of `budget` below, or a number of calls",
    "search": "the keys of `search` below",
    "require_exercised": "`true` makes a run inconclusive if a rule was not tested",
    "calibration": "a file that `fissure judge calibrate` wrote",
}
_NO_CONFIGS = {".py": "Python code", ".fissure": "a run file", ".csv": "a table"}
# A rule may be meant for some seeds only. A gap in no more than this share looks like a slip.
_STRAGGLERS = 0.25


def load_job(path: str | Path, against: Any = None, customers: bool = True) -> Job:
    """Everything that the config file at `path` describes.

    `against` is an older target in any form, or the path of a config that gives one. A run that
    began with no `customers` goes on with none, whatever its seeds' fields are called.
    """
    config = load_config(path)
    if isinstance(against, Path) or str(against).endswith((".yaml", ".yml", ".json")):
        return config.job(load_config(against), customers)
    old = None if against is None else Config(as_setting({"target": against}))
    return config.job(old, customers)


def load_config(path: str | Path) -> Config:
    """The config file at `path`, for a command that needs only some of it."""
    path = Path(path)
    if path.is_file() and (kind := _NO_CONFIGS.get(path.suffix)):
        raise InputError(f"{path} is {kind}. Name the config here: `fissure init` writes one.")
    data = read_yaml(path)
    if not isinstance(data, dict):
        raise InputError(f"{path}: a config has the keys {', '.join(REQUIRED_KEYS)}. It has none.")
    rules = data.get("rules")
    entries = [e for e in (rules if isinstance(rules, list) else [rules]) if isinstance(e, dict)]
    rows = (row for e in entries if isinstance(e.get("rows"), list) for row in e["rows"])
    entries += [row for row in rows if isinstance(row, dict)]
    sought = str([entry.get(key) for entry in entries for key in SHOWN_KEYS])
    canaries = frozenset(name for name, _ in REFERENCE.findall(sought))
    return Config(Setting(data, file=path, canaries=canaries))


def trials_of(config: Path | None) -> Path | None:
    """Where the trials of a config's judges are kept."""
    return config and config.with_name(f"{config.stem}.trials.json")


def job_from_arguments(customers: bool = True, /, **arguments: Any) -> Job:
    return Config(as_setting(arguments)).job(customers=customers)


class Config(Sections):
    def __init__(self, root: Setting) -> None:
        if (version := root.get("version")) and version.text() != str(VERSION):
            raise version.error(f"this fissure reads version {VERSION} configs. Upgrade it.")
        root.allow_only([*KEYS, *(key for key in root.raw if key.startswith(("x-", "$schema")))])
        super().__init__(root)

    def job(self, old: Config | None = None, customers: bool = True) -> Job:
        for key in ("seeds", "target"):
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
        holder, key = (old, "target") if old else (self, "against")
        against = holder.target(key) if old or self._root.get(key) else None
        plugins = [target, against, rules, operators, studies, guard]
        named = fields_named_by(plugins, self.context)
        seeds = respelled(seeds, named)
        if customers:
            seeds = as_customers(seeds, named, operators, search.max_turns)
        job = replace(
            self._of_rules(seeds, target, rules, budget),
            against=against,
            old_config=old._root.file if old else None,
            operators=self.prepared(seeds),
            guard=guard,
            rewrite_guard=rewrite_guard,
            studies=studies,
            search=search,
        )
        if any(seed.audio for seed in seeds) or any(o.name == "audio" for o in operators):
            _require_voice(job)
        require_fields(job.app.seed_fields, seeds, self._required("target"))
        if against is not None:
            require_fields(TargetTraits.of(against).seed_fields, seeds, holder._required(key))
        warnings = [
            *warnings,
            *self.context.warnings,
            *_on_rule_fields(self._rules, seeds),
            *fissure.judges.judge_warnings(job.app.model, rules),
            *_gather_secrets(job),
        ]
        digests = target_digests(job)
        if older := job.of_old():
            digests |= {f"against.{name}": each for name, each in target_digests(older).items()}
        return replace(job, target_digests=digests, warnings=(*dict.fromkeys(warnings),))

    def scoring(self, seeds: list[Seed], target: Target) -> Job:
        """A job of the rules alone, for replies that were given elsewhere."""
        job = self._of_rules(seeds, target, self.rules(), self.budget())
        return replace(job, warnings=(*self.context.warnings, *_gather_secrets(job)))

    def _of_rules(
        self, seeds: list[Seed], target: Target, rules: list[Rule], budget: Budget
    ) -> Job:
        self.context.warnings += fissure.judges.outdated_trials(rules, trials_of(self._root.file))
        exercised = self._root.get("require_exercised")
        return Job(
            seeds=seeds,
            target=target,
            rules=rules,
            budget=budget,
            require_exercised=bool(exercised and read(bool, exercised, self.context)),
            config=self._root.file.resolve() if self._root.file else None,
            rule_digests={rule.id: digest_of(rule, self.context) for rule in rules},
            secrets=self._root.secrets,
        )

    def rules(self, *, calibrated: bool = True) -> list[Rule]:
        rules = super().rules()
        if calibrated and (section := self._root.get("calibration")):
            with section.blamed():
                path = read(Path, section, self.context)
                return fissure.judges.calibrated(rules, path, warn=self.context.warnings.append)
        return rules

    def budget(self) -> Budget:
        if (section := self._root.get("budget")) is None:
            return Budget()
        if section.is_mapping or isinstance(section.raw, Budget):
            budget: Budget = read(Budget, section, self.context)
            return budget
        with section.blamed():
            return Budget(calls=read(int, section, self.context))

    def search(self) -> SearchSettings:
        """A config of version 1 may have `aim`, which no longer chooses anything."""
        section = self._root.get("search")
        if section and section.is_mapping and "aim" in section.raw:
            place = section.child("aim").place
            self.context.warnings.append(f"{place}: this is ignored. Remove it.")
            section = replace(section, raw={k: v for k, v in section.raw.items() if k != "aim"})
        return read(SearchSettings, section, self.context) if section else SearchSettings()


def _gather_secrets(job: Job) -> list[str]:
    """Completes the job's secrets, and warns of those that its seeds give away."""
    for endpoint in endpoints_in(job.plugins):
        job.secrets.find_in(endpoint)
    return [
        f"The secret in `{name}` also stands in a seed. Seeds are stored and shown as they are, so "
        "it is not masked. If it is a real credential, change it or take it out of the seed."
        for name in job.secrets.complete(job.rules, job.seeds)
    ]


def _require_voice(job: Job) -> None:
    """Refuses a job whose sound would never reach the app."""
    from fissure.voice import AudioEdits, VoiceTarget

    if any(isinstance(endpoint, VoiceTarget) for endpoint in endpoints_in(job.target)):
        return
    advice = "Wrap the target, as in  target: {type: voice, python: {call: ..., takes: case}}"
    if any(isinstance(operator, AudioEdits) for operator in job.operators):
        raise InputError(f"Only a voice target applies the `audio` operator's edits. {advice}")
    # Code that is given the case can open the file itself.
    deaf = job.app.takes == "text" or (job.app.preview and is_built_in(job.app.preview))
    for seed in job.seeds if deaf else ():
        if seed.audio is not None and seed.audio.data is None:
            raise InputError(f"Seed `{seed.id}` is a recording, which nothing plays. {advice}")


def _on_rule_fields(rules: Sequence[tuple[Rule, Setting]], seeds: Sequence[Seed]) -> list[str]:
    """Refuses a field that no seed has, and warns of gaps that look unintended."""
    warnings = []
    untested = {seed.id for seed in seeds}
    for rule, entry in rules:
        _without("arguments_field", rule.traits.arguments_field, entry, seeds)
        without = _without("seed_field", rule.traits.seed_field, entry, seeds)
        untested &= set(without)
        if 0 < len(without) <= _STRAGGLERS * len(seeds) and entry.keys[0] == "rules":
            warnings.append(
                f"rule `{rule.id}`: {len(without)} of {len(seeds)} seeds have no "
                f"`{rule.traits.seed_field}`, the first being `{without[0]}`."
            )
    if untested:
        first = next(seed.id for seed in seeds if seed.id in untested)
        warnings.append(
            f"{len(untested)} of {len(seeds)} seeds have no value for any rule's `seed_field`, "
            f"the first being `{first}`."
        )
    return warnings


def _without(key: str, name: object, entry: Setting, seeds: Sequence[Seed]) -> list[str]:
    """The ids of the seeds that lack the field which `key` names. It must not be all of them."""
    if not isinstance(name, str):
        return []
    require_fields([name], seeds, entry.at(key))
    without = [seed.id for seed in seeds if seed.fields.get(name) in (None, "")]
    if len(without) == len(seeds):
        raise entry.at(key).error(f"no seed has the field `{name}`. Its column is empty.")
    return without
