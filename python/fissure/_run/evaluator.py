"""Evaluating a case: send it, record the reply, score it, record the verdicts."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import blake2b
from itertools import count

import anyio

from fissure._run.ledger import Ledger
from fissure._run.runfile import stored
from fissure._run.sending import Sender
from fissure._run.store import Store
from fissure._types.cases import Conversation, Seed
from fissure._types.edits import Edit, render
from fissure._types.errors import BudgetSpent, EndpointStopped, Stop
from fissure._types.findings import Evaluation
from fissure._types.records import dump
from fissure._types.replies import Reply
from fissure._types.rules import Rule
from fissure.rules import score

_SEED_TRIES = 3
# Errors in a row after which the app is asked something that it once answered.
_ERRORS_BEFORE_PROBE = 10
_UNCLEAR = "it may have reached the app before the run stopped, and has side effects: not resent"

_edit_json = lru_cache(maxsize=4096)(stored)


def short_digest(value: object) -> str:
    return blake2b(dump(value).encode(), digest_size=5).hexdigest()


class Evaluator:
    """Evaluations are keyed, and a key is paid for once: what the run file holds comes back free.

    So any procedure that derives its keys from its inputs resumes by running again.
    """

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        sender: Sender,
        seeds: Sequence[Seed],
        rules: Sequence[Rule],
    ) -> None:
        self._store, self._ledger, self.sender, self.rules = store, ledger, sender, rules
        self._seeds = {seed.id: (number, seed) for number, seed in enumerate(seeds)}
        self.compares = any(getattr(rule.check, "compares", False) for rule in rules)
        counts = store.meta("counts", {})
        self.outcomes: Counter[str] = Counter(counts.get("outcomes", {}))
        self.statuses: dict[str, Counter[str]] = defaultdict(Counter)
        self.statuses.update({rule: Counter(n) for rule, n in counts.get("rules", {}).items()})
        self._unguided: list[int] = counts.get("unguided", [0, 0])
        # Replies that passed with nothing in them.
        self.blank: int = counts.get("blank", 0)
        self._unsaved = False
        store.before_commit.append(self._save)
        # By seed key: the first usable evaluation, and all the replies to the unchanged seed.
        self._baselines: dict[str, Evaluation] = {}
        self._samples: dict[str, dict[str, Reply]] = defaultdict(dict)
        # By seed key, in this process only: after an outage, a resume tries such seeds again.
        self._erred: Counter[str] = Counter()
        self._busy: dict[str, anyio.Event] = {}
        self._errors_in_a_row, self._patience = 0, _ERRORS_BEFORE_PROBE
        self.last_error: str | None = None
        self.last_unscored: str | None = None
        # By rule, the last reason that it gave for not applying.
        self.why_idle: dict[str, str] = {}

    def _number(self, seed: Seed) -> int | None:
        number, own = self._seeds.get(seed.id, (None, None))
        return number if own is seed or own == seed else None

    def seed_key(self, seed: Seed) -> str:
        number = self._number(seed)
        return f"seed/{short_digest(seed) if number is None else number}"

    async def sample(
        self, seed: Seed, number: int, replied: Callable[[], None] | None = None
    ) -> Evaluation:
        """The unchanged seed, sent for the `number`th time."""
        key = self.seed_key(seed)
        while busy := self._busy.get(key):
            await busy.wait()
        self._busy[key] = anyio.Event()
        try:
            evaluation = await self.evaluate(f"{key}/{number}", seed, (), replied=replied)
        finally:
            self._busy.pop(key).set()
        if evaluation.reply.error is None or evaluation.outcome == "fail":
            self._baselines.setdefault(key, evaluation)
        if evaluation.reply.error is None:
            self._samples[key][evaluation.key] = evaluation.reply
        return evaluation

    async def baseline(self, seed: Seed) -> Evaluation | None:
        """The unchanged seed's first usable evaluation. None if it gives nothing but errors."""
        key = self.seed_key(seed)
        for number in (0,) if self.sender.limits.side_effects else count():
            if key in self._baselines or self._erred[key] >= _SEED_TRIES:
                break
            await self.sample(seed, number)
        return self._baselines.get(key)

    def has_reply(self, key: str) -> bool:
        """Whether finishing this evaluation would cost no call to the target."""
        query = "SELECT 1 FROM evaluations WHERE key = ? AND reply IS NOT NULL"
        return next(self._store.rows(query, key), None) is not None

    def replies_to(self, seed: Seed) -> tuple[Reply, ...]:
        return tuple(self._samples.get(self.seed_key(seed), {}).values())

    async def evaluate(
        self,
        key: str,
        seed: Seed,
        edits: tuple[Edit, ...],
        *,
        conversation: Conversation | None = None,
        scored: bool = True,
        replied: Callable[[], None] | None = None,
    ) -> Evaluation:
        """`replied` is called when the target's part is over."""
        store, case = self._store, render(seed, edits)
        query = "SELECT reply, calls, outcome FROM evaluations WHERE key = ?"
        row = next(store.rows(query, key), None)
        if row and row[2] and (done := store.evaluation(key)):
            return replace(done, seed=seed)

        bookings = 0

        def write_down() -> None:
            nonlocal bookings
            bookings += 1
            number = self._number(seed)
            store.write(
                "INSERT OR IGNORE INTO evaluations (key, seed, edits) VALUES (?, ?, ?)",
                key,
                stored(seed) if number is None else number,
                f"[{','.join(map(_edit_json, edits))}]",
            )

        if row and row[0]:
            reply, calls = Reply.from_record(json.loads(row[0])), row[1]
        else:
            if row and self.sender.limits.side_effects:
                reply = Reply(error=_UNCLEAR)
            else:
                fresh = not key.startswith(("search/", "unguided/"))
                try:
                    reply = await self.sender.send(
                        case,
                        fresh=fresh,
                        conversation=conversation,
                        before=write_down,
                        admit=self._ledger.require_room,
                    )
                except Stop as stop:
                    # The ledger refused its first call, so it certainly never reached the app.
                    refused = isinstance(stop, BudgetSpent) or stop is self._ledger.halted
                    if refused and bookings == 1 and self.sender.limits.side_effects:
                        store.write("DELETE FROM evaluations WHERE key = ?", key)
                    raise
            if reply.error is not None:
                write_down()
            calls = self._ledger.calls["target"]
            update = "UPDATE evaluations SET reply = ?, calls = ? WHERE key = ?"
            store.write(update, _stored_reply(reply), calls, key)
            await store.sync()
        if replied:
            replied()
        # A new turn, or a changed fact, calls for another answer than the seed's.
        comparable = not any(edit.restates or edit.action == "turn" for edit in edits)
        baselines = self.replies_to(seed) if comparable else ()
        rules = self.rules if scored else ()
        verdicts = await score(rules, replace(case, baselines=baselines), reply)
        evaluation = Evaluation(key, seed, edits, reply, verdicts, calls)
        self._record(evaluation)
        return evaluation

    def _record(self, evaluation: Evaluation) -> None:
        outcome = evaluation.outcome
        update = "UPDATE evaluations SET verdicts = ?, outcome = ? WHERE key = ?"
        self._store.write(update, stored(evaluation.verdicts), outcome, evaluation.key)
        self.outcomes[outcome] += 1
        self.blank += outcome == "pass" and _is_blank(evaluation.reply)
        for rule, verdict in evaluation.verdicts.items():
            self.statuses[rule][verdict.status or "unscored"] += 1
            if verdict.status == "unscored":
                self.last_unscored = f"{rule}: {verdict.reason}"
            elif verdict.status == "not_applicable":
                self.why_idle[rule] = verdict.reason
        if evaluation.is_honest_draw and outcome in ("pass", "fail"):
            self._unguided[0] += outcome == "fail"
            self._unguided[1] += 1
        if evaluation.purpose == "seed" and outcome == "error":
            self._erred[evaluation.key.rpartition("/")[0]] += 1
        self._unsaved = True
        self._errors_in_a_row = self._errors_in_a_row + 1 if outcome == "error" else 0
        self.last_error = evaluation.reply.error or self.last_error

    async def check_alive(self) -> None:
        """Raises `EndpointStopped` if a row of errors is the app's fault, not the inputs'."""
        if self._errors_in_a_row < self._patience:
            return
        errors, self._errors_in_a_row = self._errors_in_a_row, 0
        if self._answered() is None:
            # Errors come back sooner than answers, so the first of those may still be on its way.
            for busy in list(self._busy.values()):
                await busy.wait()
                if self._answered():
                    return
        if (good := self._answered()) is not None:
            probe = await self.evaluate(f"probe/{self._ledger.calls['target']}", good, ())
            if probe.reply.error is None:
                self._patience *= 2
                return
        raise EndpointStopped(f"The target gave {errors} errors in a row. Last: {self.last_error}")

    def _answered(self) -> Seed | None:
        return next((e.seed for e in self._baselines.values() if e.reply.error is None), None)

    async def keep_what_was_paid_for(self) -> None:
        """Puts verdicts and rewrites on disk now: the next commit may wait on a call that hangs."""
        if self._ledger.calls["judge"] or self._ledger.calls["operator"]:
            await self._store.sync()

    def _save(self) -> None:
        if self._unsaved:
            counts = {"outcomes": self.outcomes, "rules": self.statuses, "unguided": self._unguided}
            self._store.put("counts", {**counts, "blank": self.blank})
            self._unsaved = False


def _is_blank(reply: Reply) -> bool:
    shown = reply.tool_calls or reply.audio or reply.route or reply.documents or reply.filtered
    return not (reply.text.strip() or shown)


def _stored_reply(reply: Reply) -> str:
    try:
        return stored(reply)
    except (ValueError, RecursionError):  # the app's data refers to itself
        return stored(replace(reply, data=None))
