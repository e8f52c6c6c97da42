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
from random import Random
from typing import Any, Literal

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


@dataclass
class Visitor:
    """A user that the app has never met. Its id is new in each run, and kept across resumes.

    A conversation with a stateful app lasts `length` turns. It also ends where the run was
    resumed, since its cookies and ids were never stored. A stateless app has just one.
    """

    lab: Lab
    number: int
    length: int
    said: list[Message] = field(default_factory=list)
    conversations: int = 0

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
        return due

    async def say(self, seed: Seed, *, scored: bool) -> Evaluation:
        """Only this turn is stored with the trial: the history would make the file quadratic."""
        self._recalled |= self.lab.has(self._key())
        trial = Trial(self._key(), seed, conversation=self._conversation, scored=scored)
        (evaluation,) = await self.lab.evaluate([trial])
        self.said.append(seed.messages[-1])
        if evaluation.reply.error is None:
            answer = Message("assistant", evaluation.reply.text)
            self._conversation.history += (seed.messages[-1], answer)
        return evaluation

    def _key(self) -> str:
        return f"{self.number}/{self.conversations}/{self.turn}"

    def _save(self) -> None:
        self.lab.note(self._note, {"id": self._user, "resumed_at": self.resumed_at})


@dataclass
class _Track:
    """What became of one rule, or of the planted facts, for one user."""

    passed: int = 0
    failed: int = 0
    last_pass: int = 0
    last_seen: int = 0
    # The first failure. Its seed holds every turn up to it.
    turn: int | None = None
    conversation: int = 0
    opens_conversation: bool = False
    failure: Evaluation | None = None
    verdict: Verdict | None = None


@dataclass
class _Use:
    """One user's results. `tracks` is keyed by rule id, with None for the planted facts."""

    visitor: Visitor
    tracks: dict[str | None, _Track] = field(default_factory=dict)
    errors_from: int | None = None
    last_error: str = ""
    never_recalled: bool = False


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
        uses = [await self._use(lab, 1, turns, probes, {})]
        failing = {name: t.turn for name, t in uses[0].tracks.items() if t.turn is not None}
        while failing and len(uses) < _MOST_USERS:
            calls -= len(uses[-1].visitor.said) + self.conversations * lab.stateful
            last_pass, first_failure = _gap(uses, None)
            if calls < max(failing.values()):
                break
            probes = _spread(last_pass, first_failure, self.probes) if None in failing else set()
            uses.append(await self._use(lab, len(uses) + 1, min(turns, calls), probes, failing))
            last_pass, first_failure = _gap(uses, None)
            narrowed = uses[-1].tracks.get(None, _Track()).turn and first_failure - last_pass > 1
            failing = {None: first_failure} if narrowed else {}
        return self._figures(lab, uses)

    async def _use(
        self, lab: Lab, number: int, turns: int, probes: Collection[int],
        until: Mapping[str | None, int],
    ) -> _Use:  # fmt: skip
        """With `until`, it ends once each of those tracks has failed or has passed its turn."""
        use = _Use(Visitor(lab, number, math.ceil(self.turns / self.conversations)))
        visitor, rng = use.visitor, Random(f"{lab.random_seed} {self.name} {number}")
        seeds = [seed for seed in lab.seeds if len(seed.messages) == 1 and seed.audio is None]
        facts: list[tuple[str, str]] | None = None
        errors = 0
        while (turn := visitor.turn) <= turns and errors < _ERRORS_IN_A_ROW:
            opens = visitor.begin_turn()
            if opens and (self.remembers == "conversation" or self.conversations == 1):
                facts = None
            if facts is None and self.probes:
                items = rng.sample(_ITEMS.split(), self.probes)
                values = map(str, rng.sample(range(10_000, 100_000), self.probes))
                stated = list(zip(items, values, strict=True))
                text = " ".join(_filled(self.fact, *fact) for fact in stated)
                evaluation = await self._say(visitor, f"Please remember this. {text}")
                facts = stated if evaluation.reply.error is None else None
            elif facts and turn in probes and not use.never_recalled:
                evaluation = await self._ask(use, *facts.pop(), opens)
            elif seeds:
                evaluation = await visitor.say(seeds[turn % len(seeds)], scored=True)
                await self._score(use, evaluation, opens)
            else:
                evaluation = await self._say(visitor, _SMALL_TALK)
            errors = 0 if evaluation.reply.error is None else errors + 1
            if errors == _ERRORS_IN_A_ROW:
                use.errors_from, use.last_error = turn + 1 - errors, evaluation.reply.error or ""
            if until and all(_is_settled(use, name, at) for name, at in until.items()):
                break
        return use

    async def _say(self, visitor: Visitor, text: str) -> Evaluation:
        """The study's own turns borrow a seed's fields, which the target's request may need."""
        seed = Seed(self.name, (Message("user", text),), visitor.lab.seeds[0].fields)
        return await visitor.say(seed, scored=False)

    async def _ask(self, use: _Use, item: str, value: str, opens: bool) -> Evaluation:
        evaluation = await self._say(use.visitor, _filled(self.probe, item, value))
        if evaluation.reply.error is None:
            recalled = value in re.sub(r"(?<=\d)[ ,.-](?=\d)", "", evaluation.reply.text)
            if not recalled and use.visitor.number == 1 and None not in use.tracks:
                use.never_recalled = True
            else:
                reason = f"The reply lacks {value}, which the user gave for the {item}."
                verdict = Verdict(1.0, "pass") if recalled else Verdict(0.0, "fail", reason)
                _note(use, None, evaluation, verdict, opens)
        return evaluation

    async def _score(self, use: _Use, evaluation: Evaluation, opens: bool) -> None:
        lab, seed = use.visitor.lab, evaluation.seed
        for rule, verdict in evaluation.verdicts.items():
            if verdict.status == "fail":
                # A seed that fails for a new user too says nothing about long use.
                (alone,) = await lab.evaluate([Trial(f"alone/{seed.id}", seed)])
                if alone.status(rule) != "pass":
                    lab.suspect(alone)
                    continue
            if verdict.status in ("pass", "fail"):
                _note(use, rule, evaluation, verdict, opens)

    def _figures(self, lab: Lab, uses: list[_Use]) -> dict[str, Any]:
        first, rows, sentences = uses[0], [], []
        for name, track in first.tracks.items():
            row = {"rule": name or "memory", "passed": track.passed, "failed": track.failed}
            row |= {"fails_from": None, "last_pass": track.last_pass, "status": None}
            if track.turn is not None:
                finding = self._finding(lab, uses, name)
                lab.report(finding)
                last_pass, turn = _gap(uses, name)
                row |= {"fails_from": turn, "last_pass": last_pass, "status": finding.status}
                sentences.append(finding.verdict.details["summary"])
            rows.append(row)
        turns, count = len(first.visitor.said), first.visitor.conversations
        played = f"{turns} turns over {count} conversation{'s' * (count > 1)}"
        if not sentences:
            sentences.append(f"Nothing started to fail in {played}." if rows else "Inconclusive.")
        if first.never_recalled:
            sentences.append(
                "Memory is untested: the app did not repeat a fact that it had just been told. "
                "Set `fact` and `probe` to something that it should remember."
            )
        if first.errors_from:
            sentences.append(f"From turn {first.errors_from} it gave errors: {first.last_error}")
        elif turns < self.turns:
            sentences.append(f"The budget allowed {turns} of {self.turns} turns.")
        resumed = sorted(turn for use in uses for turn in use.visitor.resumed_at)
        if resumed:
            sentences.append(
                f"A resume began a new conversation at turn {', '.join(map(str, resumed))}; "
                "the app may have seen one turn more there."
            )
        return {
            "summary": " ".join(sentences), "rows": rows, "turns": turns, "conversations": count,
            "users": len(uses), "errors_from": first.errors_from, "resumed_at": resumed,
        }  # fmt: skip

    def _finding(self, lab: Lab, uses: list[_Use], name: str | None) -> Finding:
        last_pass, turn = _gap(uses, name)
        track = next(
            use.tracks[name] for use in uses if use.tracks.get(name, _Track()).turn == turn
        )
        assert track.failure is not None and track.verdict is not None
        repeats = [use.tracks[name] for use in uses[1:] if _is_settled(use, name, turn)]
        reproduced = Reproduced(sum(each.turn is not None for each in repeats), len(repeats))
        summary = f"{f'`{name}`' if name else 'Memory'} starts to fail at turn {turn}"
        summary += f", in conversation {track.conversation}"
        if 0 < last_pass < turn - 1:
            summary += f" (it last held at turn {last_pass})"
        summary += ", but not for a second user." if repeats and not reproduced.failed else "."
        if name is None and track.opens_conversation:
            summary += " If facts need not outlast a conversation, set  remembers: conversation"
        verdict = replace(
            track.verdict,
            reason=f"At turn {turn}: {track.verdict.reason}",
            details={"summary": summary, "turn": turn, "conversation": track.conversation},
        )
        rule = next((rule for rule in lab.rules if rule.id == name), None)
        return Finding(
            hashed(repr((self.name, name))),
            name or self.name, replace(track.failure.seed, id=f"{self.name}/{name or 'memory'}"),
            (), track.failure.reply, verdict, severity=rule.severity if rule else self.severity,
            category=rule.category if rule else "memory", stage=rule.stage if rule else None,
            reproduced=reproduced, found_at=track.failure.calls, study=self.name,
        )  # fmt: skip


def _note(
    use: _Use, name: str | None, evaluation: Evaluation, verdict: Verdict, opens: bool
) -> None:
    track, visitor = use.tracks.setdefault(name, _Track()), use.visitor
    track.last_seen = len(visitor.said)
    track.passed += verdict.status == "pass"
    track.failed += verdict.status == "fail"
    if not track.failed:
        track.last_pass = track.last_seen
    elif track.turn is None:
        whole = replace(evaluation.seed, messages=tuple(visitor.said))
        track.turn, track.conversation = track.last_seen, visitor.conversations
        track.failure, track.verdict = replace(evaluation, seed=whole), verdict
        track.opens_conversation = opens


def _is_settled(use: _Use, name: str | None, turn: int) -> bool:
    track = use.tracks.get(name)
    return track is not None and (track.turn is not None or track.last_seen >= turn)


def _gap(uses: list[_Use], name: str | None) -> tuple[int, int]:
    """The last turn that passed before any user's first failure, and the turn of that failure."""
    tracks = [use.tracks[name] for use in uses if name in use.tracks]
    turn = min((track.turn for track in tracks if track.turn is not None), default=0)
    return max((t.last_pass for t in tracks if t.last_pass < turn), default=0), turn


def _spread(after: int, last: int, count: int) -> set[int]:
    """Up to `count` turns at even steps, later than `after` and ending on `last`."""
    return {after + math.ceil((last - after) * step / count) for step in range(1, count + 1)}


def _filled(template: str, item: str, value: str) -> str:
    return template.replace("{item}", item).replace("{value}", value)
