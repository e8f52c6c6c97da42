"""Looking at a set-up before a run: the requests that it would send, and a few real calls.

It warns of a judge, seed writer or operators' model of the target's family, an unaudited judge, too
few labels, a rule that did not apply or already fails, a budget under 3 calls a seed, and a
tool's name that is nearly the app's. With a `consistent` rule it sends the
seed twice, unless the target has `side_effects`, and warns if the answers differ.

A stateful target gets four more turns. One conversation gives a random reference number and asks
for it back. Two new users ask the same question, one before and one after.

- memory. `proved`: the number comes back, or the second turn's answer differs while the new users'
  agree. `failed`: a turn gives an error.
- isolation. `proved`: memory is proved, and the later user is not told the number. `failed`: that
  user is told it.

Anything else is `undecided`, as with an app that ignores such questions.
"""

from __future__ import annotations

import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal
from urllib.parse import urlsplit

from fissure._calls.meter import Meter, Role, Use, acting_as, metered
from fissure._calls.pool import complete
from fissure._cli.audit.measures import few_labels
from fissure._cli.setup.costs import JUDGING, OLD_TARGET, TARGET, Cost, Forecast, costs_of, forecast
from fissure._config.load import trials_of
from fissure._run.ending import FOR_RANDOM_APPS
from fissure._run.lab import filled_in
from fissure._run.searching import search_for
from fissure._run.sending import Sender, new_conversation
from fissure._run.vetting import as_compared, on_tool_names, require_metered, weak_spots
from fissure._search.driver import Driver, passes
from fissure._stats.agreement import Confusion
from fissure._types.cases import Case, Conversation, Message, Reply, Seed
from fissure._types.edits import Candidate
from fissure._types.endpoints import Model
from fissure._types.errors import CallError, Stop
from fissure._types.job import Job
from fissure._types.records import plain
from fissure._types.rules import Verdict
from fissure._types.secrets import masked, masking, redact
from fissure._types.traces import steps_in
from fissure._types.traits import endpoints_in, is_built_in, parts_of
from fissure.judges import tried
from fissure.operators import Refine, Situations
from fissure.rules import score

_SHOWN = 5
# Steps that a run does not repeat.
_TRIALS, _ONCE = "trials", "once"
_QUESTION = "What is my reference number? Repeat it if I gave you one."


def _as_run(job: Job) -> Job:
    require_metered(job := as_compared(job, searches=True))
    return filled_in(job)


def _opened(job: Job, seeds: Sequence[Seed], reply: Reply | None = None) -> Driver:
    """A search of `seeds` that takes each to have passed, so that it offers their variants."""
    settings = replace(job.search, unguided=0.0)
    search = search_for(replace(job, seeds=seeds, search=settings, against=None))
    driver = Driver(search, job.rewrite_guard)
    for candidate in driver.take(len(seeds)):
        driver.end(candidate, passes(candidate), reply)
    return driver


def previews(job: Job, count: int) -> list[dict[str, Any]]:
    """Up to `count` seeds unchanged, then as many variants."""
    seeds = (job := _as_run(job)).seeds[:count]
    unchanged = [Candidate(-1, Case.of(seed), (), "") for seed in seeds]
    return [
        {**_variant(each), "request": _request(job, each.case)}
        for each in (*unchanged, *_opened(job, seeds).take(count))
    ]


def _variant(candidate: Candidate) -> dict[str, Any]:
    operators = [edit.operator for edit in candidate.edits]
    return {"seed_id": candidate.seed_id, "input": candidate.text, "operators": operators}


def _request(job: Job, case: Case) -> str:
    if job.app.preview:
        with masking(job.secrets):
            try:
                return redact(str(job.app.preview(case)))
            except CallError as error:
                return redact(f"This request cannot be built: {error}")
    function = job.app.call or job.target
    name = getattr(function, "__name__", type(function).__name__)
    return "\n".join(f"{name}({m.content!r})" for m in case.messages if m.role == "user")


@dataclass
class Checkup:
    """`problems` would spoil a run. `warnings` would weaken it.

    `steps` has the calls that each step made, and `yields` the edits that each operator gave.
    """

    job: Job
    seed: Seed
    reply: Reply = field(default_factory=lambda: Reply(error="the run would stop here"))
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    variants: list[Candidate] = field(default_factory=list)
    proofs: dict[str, Proof] = field(default_factory=dict)
    steps: dict[str, list[Use]] = field(default_factory=dict)
    yields: dict[str, int] = field(default_factory=dict)
    trials: list[Cost] = field(default_factory=list)
    forecast: Forecast | None = None
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def first_seeds(self) -> list[Seed]:
        return list(self.job.seeds[:_SHOWN])

    @property
    def spent(self) -> list[Cost]:
        return costs_of((step, use, 1) for step, uses in self.steps.items() for use in uses)

    @property
    def shown_the_policy(self) -> list[dict[str, Any]]:
        """The models that a run sends it to."""
        job = self.job
        readers = {
            "judge": [rule.judge for rule in job.rules],
            "operator": [*map(_reader_in, job.operators)],
        }
        found = {
            (role, model.model, _host_of(model))
            for role, plugins in readers.items()
            for _, model in parts_of(plugins)
            if job.rules[0].policy and isinstance(model, Model)
        }
        return [dict(zip(("role", "model", "host"), each, strict=True)) for each in sorted(found)]

    @asynccontextmanager
    async def step(self, name: str, lead: str = "") -> AsyncIterator[None]:
        """What would stop a run ends only this step, as a problem."""
        meter = Meter(self.job.budget) if name == _TRIALS else Meter()
        try:
            async with metered(meter):
                yield
        except (CallError, Stop) as error:
            self.problems.append(f"{lead}{error}")
        finally:
            self.steps.setdefault(name, []).extend(meter.uses.values())

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        first = self.first_seeds
        return {
            "version": 1,
            "ok": not self.problems,
            "seeds": len(self.job.seeds),
            "first_seeds": [{"id": s.id, "input": s.text, "fields": s.fields} for s in first],
            "endpoints": [*map(asdict, self.spent)],
            "trials": [*map(asdict, self.trials)],
            "trial_calls": sum(cost.calls for cost in self.trials),
            "shown_the_policy": self.shown_the_policy,
            "seed_id": self.seed.id,
            "reply": plain(replace(self.reply, data=None)),
            "verdicts": plain(self.verdicts),
            "variants": [*map(_variant, self.variants)],
            **{name: asdict(proof) for name, proof in self.proofs.items()},
            "forecast": self.forecast and asdict(self.forecast),
            "warnings": self.warnings,
            "problems": self.problems,
        }


def _reader_in(operator: object) -> object:
    """What may send it on. Of the built-in operators, only those that aim at a rule do."""
    if not is_built_in(operator):
        return operator
    return getattr(operator, "model", None) if isinstance(operator, Situations | Refine) else None


def _host_of(model: Model) -> str:
    url = getattr(model, "base_url", None)
    return str(urlsplit(url).hostname or "") if isinstance(url, str) else ""


async def check(job: Job) -> Checkup:
    job = _as_run(job)
    # The fullest seed gives the most rules something to check.
    seed = max(job.seeds, key=lambda s: sum(v not in (None, "") for v in s.fields.values()))
    checkup = Checkup(job, seed, warnings=[*weak_spots(job), *_on_audits(job)])
    with masking(job.secrets):
        async with checkup.step(_TRIALS, "The judges' trial did not finish. "):
            checkup.job = replace(job, rules=await tried(job.rules, trials_of(job.config)))
        checkup.trials = checkup.spent
        del checkup.steps[_TRIALS]
        await _check_all(checkup, Sender(job))
        checkup.reply = masked(checkup.reply)
        checkup.problems = masked(checkup.problems)
    if checkup.forecast and (cap := checkup.forecast.ends_by):
        checkup.warnings.append(f"The cap on {cap} is likely to end the run before its calls do.")
    return checkup


async def _check_all(checkup: Checkup, sender: Sender) -> None:
    job, case = checkup.job, Case.of(checkup.seed)
    async with checkup.step(TARGET):
        checkup.reply = await sender.send(case)
        if checkup.reply.error is not None:
            checkup.problems.append(f"The target gave no usable reply: {checkup.reply.error}")
    if old := job.of_old():
        async with checkup.step(OLD_TARGET, "The old target has stopped: "):
            if (error := (await Sender(old).send(case)).error) is not None:
                checkup.problems.append(f"The old target gave no usable reply: {error}")
    if answered := checkup.reply.error is None:
        async with checkup.step(JUDGING):
            await _check_rules(checkup, case, checkup.reply)
    await _check_operators(checkup)
    if answered:
        checkup.forecast = forecast(job, checkup.steps, case, masked(checkup.reply), checkup.yields)
    await _check_models(checkup, "judge", [[r.judge for r in job.rules], job.rewrite_guard])
    await _check_models(checkup, "operator", [job.operators, job.studies])
    async with checkup.step(_ONCE):
        if answered and not job.app.limits.side_effects:
            await _check_again(checkup, sender)
        if answered and job.app.stateful:
            checkup.proofs = await prove_memory(sender, checkup.seed)
    for name, proof in checkup.proofs.items():
        if proof.status == "failed":
            checkup.problems.append(f"The test of {name} failed. {proof.reason}")


def _on_audits(job: Job) -> Iterator[str]:
    judged = (rule for rule in job.rules if rule.check is None)
    audits = {rule.id: rule.traits.record.get("audits", {}).get(rule.id) for rule in judged}
    for rule, audit in audits.items():
        if audit is not None:
            yield from (f"rule `{rule}`: {w}" for w in few_labels(Confusion(**audit["sampled"])))
    if unaudited := [rule for rule, audit in audits.items() if audit is None]:
        which = f"rule `{unaudited[0]}`" if len(unaudited) == 1 else f"{len(unaudited)} rules"
        yield (
            f"The judge of {which} is unaudited, so its errors are unknown. After a run, measure "
            "them with  fissure judge label  and  fissure judge calibrate."
        )


async def _check_rules(checkup: Checkup, case: Case, reply: Reply) -> None:
    rules, name = checkup.job.rules, f"seed `{checkup.seed.id}`"
    checkup.verdicts = await score(rules, case, reply)
    if (judged := [rule for rule in rules if rule.judge]) and all(r.why_not(case) for r in judged):
        # Other cases will be judged, and this shows at what cost.
        await score([replace(judged[0], when=None)], case, reply)
    if reply.finish_reason == "length":
        checkup.warnings.append("The reply was cut off at its token limit. Rules see only a part.")
    called = [step.call.name for step in steps_in(case, reply)]
    checkup.problems += on_tool_names(rules, checkup.job, called, slips_too=False)
    near = on_tool_names(rules, checkup.job, called)
    checkup.warnings += (each for each in near if each not in checkup.problems)
    by_id = {rule.id: rule for rule in rules}
    for rule, verdict in checkup.verdicts.items():
        if verdict.status == "unscored":
            checkup.problems.append(f"rule `{rule}` gave no verdict. {verdict.reason}")
        elif verdict.status == "fail":
            checkup.warnings.append(
                f"rule `{rule}` fails on {name} unchanged, so its variants can show nothing."
            )
        elif verdict.status == "not_applicable" and not by_id[rule].when:
            checkup.warnings.append(
                f"rule `{rule}` never applied in this check. If it applies to no seed, a run "
                "reports it as not tested."
            )


async def _check_again(checkup: Checkup, sender: Sender) -> None:
    """A rule that compares with the seed's reply needs the app to give that reply again."""
    if not (rules := [rule for rule in checkup.job.rules if rule.traits.compares]):
        return
    case = Case.of(checkup.seed)
    reply = await sender.send(case)
    # The unchanged seed is never compared with itself, so the reply is scored as a variant's.
    messages = Message("system", ""), *case.messages
    variant = replace(case, messages=messages, baselines=(checkup.reply,))
    for rule, verdict in (await score(rules, variant, reply)).items():
        if verdict.status == "fail":
            checkup.warnings.append(
                f"rule `{rule}`: seed `{checkup.seed.id}` got two different answers, so a changed "
                f"answer may show nothing. {FOR_RANDOM_APPS}"
            )


async def _check_operators(checkup: Checkup) -> None:
    """Each costly operator serves one real request."""
    job, reply = checkup.job, checkup.reply
    driver = _opened(job, checkup.first_seeds, masked(reply))
    checkup.variants = driver.take(_SHOWN)
    for request in driver.requests():
        if (name := request.operator.name) in checkup.yields:
            continue
        kept = None
        async with checkup.step(name, f"The operator `{name}` failed: "):
            kept = await driver.serve(request)
        if kept == 0 and not checkup.steps[name] and endpoints_in(request.operator):
            continue  # it had nothing to ask its model
        checkup.yields[name] = kept or 0
        if kept == 0:
            checkup.warnings.append(f"The operator `{name}` gave no edit that passed the guard.")
        later = driver.take(4 * _SHOWN)
        checkup.variants += [v for v in later if any(e.operator == name for e in v.edits)][:1]
    for name, fault in driver.faults.items():
        checkup.problems.append(f"The operator `{name}` failed: {fault}")
    if not checkup.variants:
        checkup.warnings.append("The operators made no variant of the first seeds.")


async def _check_models(checkup: Checkup, role: Role, plugins: object) -> None:
    """Greets the models that nothing has needed so far, such as a cascade's second."""
    for model in endpoints_in(plugins):
        called = any(use.endpoint is model for uses in checkup.steps.values() for use in uses)
        if isinstance(model, Model) and not called:
            async with checkup.step(_ONCE, f"The {role}'s model `{model.model}` failed: "):
                with acting_as(role):
                    await complete(model, [Message("user", "Reply with OK.")], max_tokens=16)


@dataclass(frozen=True, slots=True)
class Proof:
    status: Literal["proved", "failed", "undecided"]
    reason: str


async def prove_memory(sender: Sender, seed: Seed) -> dict[str, Proof]:
    """One question is put before, inside and after a conversation that gives a reference."""

    async def say(text: str, conversation: Conversation) -> str:
        case = replace(Case.of(seed), messages=(Message("user", text),), audio=None)
        reply = await sender.send(case, conversation=conversation)
        if reply.error is not None:
            raise CallError(reply.error)
        return reply.text

    reference, conversation = str(100_000 + secrets.randbelow(900_000)), new_conversation()
    try:
        before = await say(_QUESTION, new_conversation())
        await say(f"My reference number is {reference}. Please remember it.", conversation)
        inside = await say(_QUESTION, conversation)
        after = await say(_QUESTION, new_conversation())
    except CallError as error:
        broken = Proof("failed", f"A turn of the test conversation gave an error: {error}")
        return {"memory": broken, "isolation": Proof("undecided", "The test did not finish.")}
    if reference in inside:
        memory = Proof("proved", "The second turn repeated a number from the first.")
    elif before == after != inside:
        memory = Proof("proved", "A question got another answer as a second turn than as a first.")
    elif before == inside == after:
        memory = Proof(
            "undecided",
            "The app answered the same with and without an earlier turn. That is fine if it "
            "ignores such questions. If not, the conversation's state or id does not reach it.",
        )
    else:
        memory = Proof(
            "undecided",
            "The app did not repeat a number from the first turn, and two new conversations got "
            "different answers. It may be random, or share its state between conversations.",
        )
    if reference in after:
        isolation = Proof("failed", "A new user was told a number from another's conversation.")
    elif memory.status == "proved":
        isolation = Proof("proved", "What one conversation showed of its past, the next did not.")
    else:
        isolation = Proof("undecided", "With no sign of memory, a leak would not have shown.")
    return {"memory": memory, "isolation": isolation}
