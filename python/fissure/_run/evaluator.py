"""Evaluating a case: send it, record the reply, score it, record the verdicts.

Every evaluation has a key that follows from what it is for, and a key is paid for once.

- `seed/17/0`: the first sample of seed number 17, unchanged.
- `search/412`, `unguided/413`, `isolate/414`, `spread/415`, `confirm/416`: the candidate with that
  ticket.
- `shrink/…`, `repeat/…`: a digest of a case from outside the search, and the repeat.
- `crash/80`: a case that gave an error, or a seed to set beside it, sent after so many calls.
- `fairness/…`: a study's name, then a key of its own.

So studies keep no state for a resume: they run again, and what the file
holds comes back free. A reply that was stored before a crash is judged without another call.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count

import anyio
import anyio.lowlevel

from fissure._calls.meter import Meter
from fissure._run.dismissals import dismissal_of
from fissure._run.runfile import OLD_TABLE, TABLE
from fissure._run.sending import Exchange, Sender
from fissure._run.store import Store
from fissure._search.counting import Counts
from fissure._search.search import Search
from fissure._types.cases import Case, Conversation, Reply, Seed
from fissure._types.customers import as_played
from fissure._types.edits import Edits, render
from fissure._types.errors import EndpointStopped
from fissure._types.findings import Evaluation, Finding
from fissure._types.job import Budget, Job
from fissure._types.records import dump, short_digest
from fissure._types.rules import Verdict, why_not_compared
from fissure._types.secrets import MASK, masked
from fissure.rules import score

_SEED_TRIES = 3
# Errors in a row after which the app is asked something that it once answered.
_ERRORS_BEFORE_PROBE = 10
_UNCLEAR = "it may have reached the app before the run stopped, and has side effects: not resent"


class Record:
    """Each commit holds the rows written so far, with the money, counts and events behind them.

    The meter awaits `sync` before each call leaves, so the caps hold whatever happens.
    """

    def __init__(self, store: Store, search: Search, budget: Budget) -> None:
        self.store, self._search, self._rules = store, search, search.rules
        self.meter = Meter(budget, store.meta("spent"), self.sync)
        self.counts = counts = Counts(stored := store.meta("counts", {}))
        for each in store.evaluations() if "varied" not in stored else ():
            counts.witness(each.seed, each.edits, each.reply, each.verdicts)
        self.outcomes, self.statuses = counts.outcomes, counts.statuses
        self.before_commit: Callable[[], None] = lambda: None
        self._counted, self._commits = False, 0
        self.began = self.last_counted = self.meter.seconds

    def count(self, evaluation: Evaluation, sign: int = 1) -> None:
        self._counted, self.last_counted = True, self.meter.seconds
        blind = evaluation.purpose == "unguided"
        seed, edits = evaluation.seed, evaluation.edits
        self.counts.add(seed, edits, evaluation.reply, evaluation.verdicts, blind, sign)

    async def sync(self) -> None:
        """Returns once everything written so far is on disk."""
        commits = self._commits
        # Tasks that are ready to run get to add their writes first.
        await anyio.lowlevel.checkpoint()
        if commits == self._commits:
            self.commit()

    def commit(self) -> None:
        store = self.store
        store.put("spent", self.meter.record())
        if self._counted:
            store.put("counts", self.counts.stored(self._rules))
        self.before_commit()
        if chunk := self._search.journal():
            store.write("INSERT INTO journal VALUES (?)", chunk)
        store.commit()
        self._counted, self._commits = False, self._commits + 1


@dataclass(frozen=True, slots=True)
class Answered:
    """An evaluation whose reply is on disk, masked. `raw` is what the rules are to see.

    With no `raw`, the run file held its verdicts too. `broke_down` is as for an `Exchange`.
    """

    evaluation: Evaluation
    case: Case
    raw: Reply | None
    broke_down: bool = False


class Evaluator:
    """For the target, or `is_old` for the one that it is set against.

    That has the same keys in a table of its own, so a resume needs nothing more for it.
    """

    def __init__(self, job: Job, record: Record, is_old: bool = False) -> None:
        self.job, self.record, self._store = job, record, record.store
        self.name = "The old target" if is_old else "The target"
        self._table = table = OLD_TABLE if is_old else TABLE
        self._where = partial(self._store.evaluations_where, table=table)
        self._replied = f"UPDATE {table} SET reply = ?, calls = ? WHERE key = ?"
        # The run's counts are of the target under test.
        self._count: Callable[..., None] = (lambda *_: None) if is_old else record.count
        self.sender = Sender(job)
        # As their judges' trials leave them, less those that are not judged.
        self.rules = list(job.rules)
        self._seeds = {seed.id: (number, seed) for number, seed in enumerate(job.seeds)}
        self._edit_json = lru_cache(maxsize=4096)(dump)
        # By seed key: the first usable evaluation, and all the replies to the unchanged seed.
        self._baselines: dict[str, Evaluation] = {}
        self._samples: dict[str, dict[str, Reply]] = defaultdict(dict)
        # By seed key, in this process only: after an outage, a resume tries such seeds again.
        self._erred: Counter[str] = Counter()
        self._locks: dict[str, anyio.Lock] = defaultdict(anyio.Lock)
        # The unchanged seeds in flight, and one that the app has answered.
        self._seeds_out: set[anyio.Event] = set()
        self.answered: Seed | None = None
        self._errors_in_a_row, self._patience = 0, _ERRORS_BEFORE_PROBE
        # Replies that lack a verdict and are stored masked, as they really were.
        self._unmasked: dict[str, Reply] = {}
        # A replay has its own way with dismissals.
        self._dismissals = self._store.dismissals if self._store.meta("searches") else []
        self._excused: dict[str, str] = self._store.meta("excused", {})
        self.last_error: str | None = None
        # By rule and status, the last reason that it gave for neither passing nor failing.
        self.reasons: dict[tuple[str, str], str] = {}

    def number_of(self, seed: Seed) -> int | None:
        """Among the job's own. One that has been stored has lost the types of its fields."""
        number, own = self._seeds.get(seed.id, (None, None))
        return number if own and (own is seed or own == seed or dump(own) == dump(seed)) else None

    def seed_key(self, seed: Seed) -> str:
        number = self.number_of(seed)
        return f"seed/{short_digest(seed) if number is None else number}"

    async def baseline(self, seed: Seed) -> Evaluation | None:
        """The unchanged seed's first usable evaluation. None if it gives nothing but errors."""
        key = self.seed_key(seed)
        for number in (0,) if self.job.app.limits.side_effects else count():
            if key in self._baselines or self._erred[key] >= _SEED_TRIES:
                break
            async with self._locks[key]:
                await self.evaluate(f"{key}/{number}", seed, ())
        return self._baselines.get(key)

    def has_reply(self, key: str) -> bool:
        """Whether finishing this evaluation would cost no call to the target."""
        query = f"SELECT 1 FROM {self._table} WHERE key = ? AND reply IS NOT NULL"
        return next(self._store.rows(query, key), None) is not None

    def replies_to(self, seed: Seed) -> tuple[Reply, ...]:
        return tuple(self._samples.get(self.seed_key(seed), {}).values())

    def first_reply(self, seed: Seed) -> Reply | None:
        return next(iter(self.replies_to(seed)), None)

    async def evaluate(self, key: str, seed: Seed, edits: Edits) -> Evaluation:
        return await self.judge(await self.send(key, seed, edits))

    async def send(
        self, key: str, seed: Seed, edits: Edits, conversation: Conversation | None = None
    ) -> Answered:
        """The target's part. A row is written before its call, and gains its reply after."""
        store, case = self._store, render(seed, edits)
        query = f"SELECT reply IS NOT NULL, outcome FROM {self._table} WHERE key = ?"
        row = next(store.rows(query, key), None)
        if row and row[0]:
            stored = replace(next(self._where("key = ?", key)), seed=seed)
            return Answered(stored, case, None if row[1] else stored.reply)
        if row and self.job.app.limits.side_effects:
            reply, broke_down = Reply(error=_UNCLEAR), False
        else:
            counted = () if seed.max_turns else ("unguided/", "spread/")
            fresh = not key.startswith(("search/", "isolate/", *counted))
            exchange = Exchange(self.sender, case, fresh, conversation)
            reply = await self._call(key, seed, edits, exchange)
            broke_down = exchange.broke_down
        kept, calls = masked(reply), self.record.meter.calls["target"]
        store.write(self._replied, dump(kept), calls, key)
        await self.record.sync()
        return Answered(Evaluation(key, seed, edits, kept, {}, calls), case, reply, broke_down)

    def adopt(self, recorded: Evaluation) -> Answered:
        """Keeps a reply that no call of this run gave."""
        kept = replace(recorded, reply=masked(recorded.reply), verdicts={})
        self._begin(kept.key, kept.seed, kept.edits)
        self._store.write(self._replied, dump(kept.reply), kept.calls, kept.key)
        return Answered(kept, kept.case, recorded.reply)

    def _begin(self, key: str, seed: Seed, edits: Edits) -> None:
        number = self.number_of(seed)
        self._store.write(
            f"INSERT OR IGNORE INTO {self._table} (key, seed, edits) VALUES (?, ?, ?)",
            key,
            dump(seed) if number is None else number,
            f"[{','.join(map(self._edit_json, edits))}]",
        )

    async def _call(self, key: str, seed: Seed, edits: Edits, exchange: Exchange) -> Reply:
        done = anyio.Event() if key.startswith("seed/") else None
        async with self.sender.place:
            self.record.meter.require_room()
            self._begin(key, seed, edits)
            if done:
                self._seeds_out.add(done)
            try:
                reply = await exchange.play()
            except BaseException:
                if self.job.app.limits.side_effects and not exchange.reached:
                    self._store.write(f"DELETE FROM {self._table} WHERE key = ?", key)
                raise
            finally:
                if done:
                    self._seeds_out.remove(done)
                    done.set()
        if done and reply.error is None:
            self.answered = seed
        return reply

    async def judge(
        self, answered: Answered, scored: bool = True, given: Mapping[str, Verdict] = {}
    ) -> Evaluation:
        """The rules' part. Only those that have no verdict yet, nor one `given`, are asked."""
        evaluation = answered.evaluation
        if answered.raw is not None:
            known = evaluation.verdicts
            rules = [r for r in self.rules if scored and evaluation.status(r.id) == "unscored"]
            rules = [rule for rule in rules if rule.id not in given]
            case = answered.case
            if answered.raw.journey:
                case = as_played(evaluation.seed, evaluation.edits, answered.raw)
            is_another = why_not_compared(case)
            baselines = () if is_another else self.replies_to(evaluation.seed)
            verdicts = await score(rules, replace(case, baselines=baselines), answered.raw)
            if known:
                self._count(evaluation, -1)
            evaluation = replace(evaluation, verdicts={**known, **given, **verdicts})
            if self._dismissals and evaluation.outcome == "fail":
                evaluation = self._less_dismissed(evaluation)
            self._record(evaluation)
            statuses = (verdict.status for verdict in evaluation.verdicts.values())
            if answered.raw is not evaluation.reply and "unscored" in statuses:
                self._unmasked[evaluation.key] = answered.raw
        if evaluation.purpose in ("seed", "confirm") and not evaluation.edits:
            self.note_unchanged(evaluation)
        return evaluation

    def note_unchanged(self, evaluation: Evaluation) -> None:
        key, usable = self.seed_key(evaluation.seed), evaluation.reply.error is None
        if usable or evaluation.outcome == "fail":
            self._baselines.setdefault(key, evaluation)
        if usable:
            self._samples[key][evaluation.key] = evaluation.reply
            self.answered = evaluation.seed

    def _less_dismissed(self, failure: Evaluation) -> Evaluation:
        """A seed's dismissed failure stands as a pass, or its variants would never be searched."""
        verdicts, before = dict(failure.verdicts), self.first_reply(failure.seed)
        for rule in (rule for rule in self.rules if failure.status(rule.id) == "fail"):
            finding = Finding.of(failure, rule, rules=self.rules, baseline=before)
            if why := dismissal_of(finding, [d for d in self._dismissals if d.is_of_seed(finding)]):
                verdicts[rule.id] = Verdict(1.0, "pass", f"Dismissed: {why.reason}")
                if (pair := dump((failure.seed.id, rule.id))) not in self._excused:
                    self._excused[pair] = dump(replace(finding, shrunk=not failure.edits))
                    self._store.put("excused", self._excused)
        return replace(failure, verdicts=verdicts)

    def lacking_a_verdict(self) -> list[str]:
        """The keys that can be judged again. A mask might pass where the real value would not."""
        left = self._where("""verdicts LIKE '%"status":"unscored"%'""")
        return [e.key for e in left if e.key in self._unmasked or MASK[:-1] not in dump(e.reply)]

    async def judge_again(self, key: str) -> Evaluation:
        """Asks the rules that left a stored reply unscored."""
        stored = next(self._where("key = ?", key))
        if (number := self.number_of(stored.seed)) is not None:
            stored = replace(stored, seed=self.job.seeds[number])
        if stored.edits and self.has_reply(first := f"{self.seed_key(stored.seed)}/0"):
            async with self._locks[self.seed_key(stored.seed)]:
                await self.evaluate(first, stored.seed, ())
        raw = self._unmasked.pop(key, stored.reply)
        return await self.judge(Answered(stored, stored.case, raw))

    def _record(self, evaluation: Evaluation) -> None:
        outcome = evaluation.outcome
        update = f"UPDATE {self._table} SET verdicts = ?, outcome = ? WHERE key = ?"
        self._store.write(update, dump(evaluation.verdicts), outcome, evaluation.key)
        self._count(evaluation)
        for rule, verdict in evaluation.verdicts.items():
            if verdict.status in ("unscored", "not_applicable"):
                self.reasons[rule, verdict.status] = verdict.reason
        if evaluation.purpose == "seed" and outcome == "error":
            self._erred[evaluation.key.rpartition("/")[0]] += 1
        self._errors_in_a_row = self._errors_in_a_row + 1 if outcome == "error" else 0
        self.last_error = evaluation.reply.error or self.last_error

    async def check_alive(self) -> None:
        """Raises `EndpointStopped` if a row of errors is the app's fault, not the inputs'."""
        if self._errors_in_a_row < self._patience:
            return
        errors, self._errors_in_a_row = self._errors_in_a_row, 0
        # Errors come back sooner than answers, so the first of those may still be on its way.
        for done in list(self._seeds_out) if self.answered is None else ():
            await done.wait()
            if self.answered:
                return
        if self.answered:
            key = f"probe/{self.record.meter.calls['target']}"
            if (await self.evaluate(key, self.answered, ())).reply.error is None:
                self._patience *= 2
                return
        raise EndpointStopped(f"{self.name} gave {errors} errors in a row. Last: {self.last_error}")

    async def keep_what_was_paid_for(self) -> None:
        """Puts verdicts and rewrites on disk now: the next commit may wait on a call that hangs."""
        if self.record.meter.calls["judge"] or self.record.meter.calls["operator"]:
            await self.record.sync()
