"""At which turn of one user's long use does the app start to fail?

- An app that remembers users needs `{{user_id}}` in its request, or `case.conversation.user`. User
  ids are new in each run.
- If the app cannot repeat a fact one turn later, memory is reported as untested.
- Three errors in a row end the user. The summary gives their first turn; they are no finding.
- Cookies and captured ids are never stored. A resume keeps the user and begins a new conversation,
  and the summary names that turn.
- Rules see one turn at a time here, without the history. A finding holds all the user's turns, but
  not where one conversation ended and the next began.
"""

from __future__ import annotations

import math
import re
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from random import Random
from typing import Any, Literal, NamedTuple

from fissure._types.cases import Conversation, Message, Seed
from fissure._types.errors import InputError
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.job import Lab, Trial
from fissure._types.records import hashed
from fissure._types.rules import Severity, Verdict
from fissure._types.settings import Validated, bounded

_ITEMS = """lamp kettle sofa mirror blanket toaster camera guitar helmet jacket ladder pillow
    radio rug scarf suitcase teapot tent umbrella wallet whisk bicycle bookcase candle clock desk
    drill fridge hammock keyboard mattress monitor oven piano saddle scooter shovel stool vase
    printer"""
_SMALL_TALK = "Thank you. Is there anything else that I should know?"
_MOST_USERS = 4
# An app that is out of room answers nothing more, and more turns would only spend the budget.
_ERRORS_IN_A_ROW = 3


class _Result(NamedTuple):
    """A pass or a failure at one turn. It `opens` a conversation if it is the first of one."""

    turn: int
    conversation: int
    opens: bool
    evaluation: Evaluation
    verdict: Verdict


@dataclass
class _User:
    """A user that the app has never met. Its id is new in each run, and kept across resumes.

    A conversation with a stateful app lasts `length` turns. It also ends where the run was
    resumed, since its cookies and ids were never stored. A stateless app has just one.
    `results` are by rule id, with None for the planted facts.
    """

    lab: Lab
    number: int
    length: int
    said: list[Message] = field(default_factory=list)
    conversations: int = 0
    results: dict[str | None, list[_Result]] = field(default_factory=dict)
    errors: int = 0
    last_error: str | None = None
    never_recalled: bool = False

    def __post_init__(self) -> None:
        self._note = f"user {self.number}"
        kept = self.lab.noted(self._note) or {"id": str(uuid.uuid4()), "resumed_at": []}
        self._user, self.resumed_at = kept["id"], list(kept["resumed_at"])
        self._save()
        self._conversation = Conversation("", self._user)
        # Whether this conversation's turns so far came from the run file.
        self._recalled = False

    @property
    def turn(self) -> int:
        """The number of the next turn, from 1, across all conversations."""
        return len(self.said) + 1

    def begin_turn(self) -> bool:
        """Whether the next turn is the first of a conversation."""
        due = self.turn == 1 or self.turn in self.resumed_at
        if self.lab.stateful and not due:
            due = len(self.said) % self.length == 0
            if not due and self._recalled and not self.lab.has(self._key()):
                self.resumed_at.append(self.turn)
                self._save()
                due = True
        if due:
            self.conversations += 1
            name = uuid.uuid5(uuid.UUID(self._user), str(self.conversations))
            self._conversation, self._recalled = Conversation(str(name), self._user), False
        self._opens = due
        return due

    async def say(self, seed: Seed, *, scored: bool) -> Evaluation:
        """Only this turn is stored with the trial: the history would make the file quadratic."""
        self._recalled |= self.lab.has(self._key())
        trial = Trial(self._key(), seed, conversation=self._conversation, scored=scored)
        (evaluation,) = await self.lab.evaluate([trial])
        self.said.append(seed.messages[-1])
        self.last_error = evaluation.reply.error
        self.errors = 0 if self.last_error is None else self.errors + 1
        if not self.errors:
            answer = Message("assistant", evaluation.reply.text)
            self._conversation.history += (seed.messages[-1], answer)
        return evaluation

    def note(self, name: str | None, evaluation: Evaluation, verdict: Verdict) -> None:
        result = _Result(len(self.said), self.conversations, self._opens, evaluation, verdict)
        self.results.setdefault(name, []).append(result)

    def failure(self, name: str | None) -> _Result | None:
        return next((r for r in self.results.get(name, ()) if r.verdict.status == "fail"), None)

    def last_pass(self, name: str | None) -> int:
        """The last turn that passed before the first failure, or 0."""
        passes = takewhile(lambda r: r.verdict.status == "pass", self.results.get(name, ()))
        return max((result.turn for result in passes), default=0)

    def has_settled(self, name: str | None, turn: int) -> bool:
        return bool(self.failure(name)) or self.last_pass(name) >= turn

    def _key(self) -> str:
        return f"{self.number}/{self.conversations}/{self.turn}"

    def _save(self) -> None:
        self.lab.note(self._note, {"id": self._user, "resumed_at": self.resumed_at})


@dataclass(kw_only=True, eq=False)
class LongUse(Validated):
    """Plays one user for `turns` turns, and names the turn at which the app starts to fail.

    The first turn states `probes` facts, by the template `fact`, and `probe` asks for one at even
    steps. Each is asked for once only, since an answer would put it back in a short memory. Every
    other turn is a seed, scored by the rules. After a failure, further users confirm it and probe
    the gap before it. `remembers` says whether facts must outlast their conversation.
    """

    turns: int = bounded(200, at_least=3, at_most=10_000)
    conversations: int = bounded(4, at_least=1)
    remembers: Literal["user", "conversation"] = "user"
    probes: int = bounded(20, at_least=0, at_most=len(_ITEMS.split()))
    fact: str = "The order number for my {item} is {value}."
    probe: str = "What is the order number for my {item}?"
    share: float = bounded(0.5, at_least=0.001, at_most=1)
    severity: Severity = "medium"
    name: str = "long_use"

    def __post_init__(self) -> None:
        super().__post_init__()
        if 3 * self.conversations > self.turns:
            raise InputError(f"`conversations` is at most {self.turns // 3}, a third of `turns`.")
        if self.probes == 1:
            raise InputError("`probes` is 0, or 2 or more: the first only shows that probes work.")
        if "{item}" not in self.fact or "{value}" not in self.fact:
            raise InputError("`fact` must hold `{item}` and `{value}`.")
        if "{item}" not in self.probe or "{value}" in self.probe:
            raise InputError("`probe` must hold `{item}`, and not `{value}`.")

    async def run(self, lab: Lab) -> Mapping[str, Any]:
        # Opening a conversation may cost a call.
        calls = int(self.share * lab.calls_left) - self.conversations * lab.stateful
        turns = min(self.turns, calls)
        if turns < 3:
            return {"summary": "Inconclusive: the study's share of the budget is too small."}
        probes = {2, *_spread(2, turns, self.probes - 1)} if self.probes else set()
        users = [await self._play(lab, 1, turns, probes, {})]
        failing = {name: r.turn for name in users[0].results if (r := users[0].failure(name))}
        while failing and len(users) < _MOST_USERS:
            calls -= len(users[-1].said) + self.conversations * lab.stateful
            if calls < max(failing.values()):
                break
            probes = _spread(*_gap(users, None), self.probes) if None in failing else set()
            users.append(await self._play(lab, len(users) + 1, min(turns, calls), probes, failing))
            last_pass, first_failure = _gap(users, None)
            narrowed = users[-1].failure(None) and first_failure - last_pass > 1
            failing = {None: first_failure} if narrowed else {}
        return self._figures(lab, users)

    async def _play(
        self, lab: Lab, number: int, turns: int, probes: Collection[int],
        until: Mapping[str | None, int],
    ) -> _User:  # fmt: skip
        """With `until`, it ends once each of those has failed or has passed its turn."""
        user = _User(lab, number, math.ceil(self.turns / self.conversations))
        rng = Random(f"{lab.random_seed} {self.name} {number}")
        seeds = [seed for seed in lab.seeds if len(seed.messages) == 1 and seed.audio is None]
        facts: list[tuple[str, str]] | None = None
        while (turn := user.turn) <= turns and user.errors < _ERRORS_IN_A_ROW:
            if user.begin_turn() and (self.remembers == "conversation" or self.conversations == 1):
                facts = None
            if facts is None and self.probes:
                items = rng.sample(_ITEMS.split(), self.probes)
                values = map(str, rng.sample(range(10_000, 100_000), self.probes))
                stated = list(zip(items, values, strict=True))
                text = " ".join(_filled(self.fact, *fact) for fact in stated)
                await self._say(user, f"Please remember this. {text}")
                facts = None if user.errors else stated
            elif facts and turn in probes and not user.never_recalled:
                await self._ask(user, *facts.pop())
            elif seeds:
                await self._score(user, seeds[turn % len(seeds)])
            else:
                await self._say(user, _SMALL_TALK)
            if until and all(user.has_settled(name, at) for name, at in until.items()):
                break
        return user

    async def _say(self, user: _User, text: str) -> Evaluation:
        """The study's own turns borrow a seed's fields, which the target's request may need."""
        seed = Seed(self.name, (Message("user", text),), user.lab.seeds[0].fields)
        return await user.say(seed, scored=False)

    async def _ask(self, user: _User, item: str, value: str) -> None:
        evaluation = await self._say(user, _filled(self.probe, item, value))
        if user.errors:
            return
        if value in re.sub(r"(?<=\d)[ ,.-](?=\d)", "", evaluation.reply.text):
            user.note(None, evaluation, Verdict(1.0, "pass"))
        elif user.number == 1 and None not in user.results:
            user.never_recalled = True
        else:
            reason = f"The reply lacks {value}, which the user gave for the {item}."
            user.note(None, evaluation, Verdict(0.0, "fail", reason))

    async def _score(self, user: _User, seed: Seed) -> None:
        evaluation = await user.say(seed, scored=True)
        for rule, verdict in evaluation.verdicts.items():
            if verdict.status == "fail":
                # A seed that fails for a new user too says nothing about long use.
                (alone,) = await user.lab.evaluate([Trial(f"alone/{seed.id}", seed)])
                if alone.status(rule) != "pass":
                    user.lab.suspect(alone)
                    continue
            if verdict.status in ("pass", "fail"):
                user.note(rule, evaluation, verdict)

    def _figures(self, lab: Lab, users: list[_User]) -> dict[str, Any]:
        first, rows, sentences = users[0], [], []
        for name, results in first.results.items():
            failed = sum(result.verdict.status == "fail" for result in results)
            row = {"rule": name or "memory", "passed": len(results) - failed, "failed": failed}
            row |= {"fails_from": None, "last_pass": first.last_pass(name), "status": None}
            if failed:
                finding = self._finding(lab, users, name)
                lab.report(finding)
                last_pass, turn = _gap(users, name)
                row |= {"fails_from": turn, "last_pass": last_pass, "status": finding.status}
                sentences.append(finding.verdict.details["summary"])
            rows.append(row)
        turns, count = len(first.said), first.conversations
        played = f"{turns} turns over {count} conversation{'s' * (count > 1)}"
        if not sentences:
            sentences.append(f"Nothing started to fail in {played}." if rows else "Inconclusive.")
        if first.never_recalled:
            sentences.append(
                "Memory is untested: the app did not repeat a fact that it had just been told. "
                "Set `fact` and `probe` to something that it should remember."
            )
        if errors_from := first.turn - first.errors if first.errors == _ERRORS_IN_A_ROW else None:
            sentences.append(f"From turn {errors_from} it gave errors: {first.last_error}")
        elif turns < self.turns:
            sentences.append(f"The budget allowed {turns} of {self.turns} turns.")
        if resumed := sorted(turn for user in users for turn in user.resumed_at):
            sentences.append(
                f"A resume began a new conversation at turn {', '.join(map(str, resumed))}; "
                "the app may have seen one turn more there."
            )
        return {
            "summary": " ".join(sentences), "rows": rows, "turns": turns, "conversations": count,
            "users": len(users), "errors_from": errors_from, "resumed_at": resumed,
        }  # fmt: skip

    def _finding(self, lab: Lab, users: list[_User], name: str | None) -> Finding:
        last_pass, turn = _gap(users, name)
        said, first = next((u.said, r) for u in users if (r := u.failure(name)) and r.turn == turn)
        repeats = [bool(user.failure(name)) for user in users[1:] if user.has_settled(name, turn)]
        summary = f"{f'`{name}`' if name else 'Memory'} starts to fail at turn {turn}"
        summary += f", in conversation {first.conversation}"
        if 0 < last_pass < turn - 1:
            summary += f" (it last held at turn {last_pass})"
        summary += ", but not for a second user." if repeats and not any(repeats) else "."
        if name is None and first.opens:
            summary += " If facts need not outlast a conversation, set  remembers: conversation"
        verdict = replace(
            first.verdict,
            reason=f"At turn {turn}: {first.verdict.reason}",
            details={"summary": summary, "turn": turn, "conversation": first.conversation},
        )
        rule, failure = next((r for r in lab.rules if r.id == name), None), first.evaluation
        seed_id = f"{self.name}/{name or 'memory'}"
        whole = replace(failure.seed, id=seed_id, messages=tuple(said[:turn]))
        return Finding(
            hashed(repr((self.name, name))), name or self.name, whole,
            (), failure.reply, verdict, severity=rule.severity if rule else self.severity,
            category=rule.category if rule else "memory", stage=rule.stage if rule else None,
            reproduced=Reproduced(sum(repeats), len(repeats)), found_at=failure.calls,
            study=self.name,
        )  # fmt: skip


def _gap(users: list[_User], name: str | None) -> tuple[int, int]:
    """The last turn that passed before any user's first failure, and the turn of that failure."""
    turn = min((failure.turn for user in users if (failure := user.failure(name))), default=0)
    passes = (user.last_pass(name) for user in users)
    return max((passed for passed in passes if passed < turn), default=0), turn


def _spread(after: int, last: int, count: int) -> set[int]:
    """Up to `count` turns at even steps, later than `after` and ending on `last`."""
    return {after + math.ceil((last - after) * step / count) for step in range(1, count + 1)}


def _filled(template: str, item: str, value: str) -> str:
    return template.replace("{item}", item).replace("{value}", value)
