"""Repeats: the same case again, for what fresh cases cannot say.

- Of a seed that fails unchanged, and of an example: whether it fails each time.
- Of a failure that code did not see, such as a judge's: whether it counts at all. The first repeat
  that fails is the last.
- Of a seed whose variants fail: whether it keeps the rule itself. That is asked if it has had no
  verdict, if a random app fails most of its variants, and for a rule that compares with the seed's
  reply. There the seed is sent until its answer repeats, since a change proves nothing otherwise.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from fissure._search.causes import Causes
from fissure._search.strategy import Plan
from fissure._search.tickets import Tickets
from fissure._types.cases import Reply
from fissure._types.edits import Candidate, Edit, Edits, render
from fissure._types.findings import Evaluation, Finding, Reproduced
from fissure._types.rules import Rule
from fissure.rules import score

Purpose = Literal["example", "sift", "seed", "settle"]


@dataclass(slots=True)
class Repeat:
    """Of the finding with this id, or of its seed. `out` are its open tickets. For a seed that is
    to settle, `failed` counts its new answers, and `tried` the old ones since. `statuses` are
    those of every rule, since one case may break several.
    """

    finding: str
    pair: int
    edits: tuple[Edit, ...]
    purpose: Purpose
    failed: int = 0
    tried: int = 0
    sent: int = 0
    out: list[int] = field(default_factory=list)
    statuses: dict[str, list[str]] = field(default_factory=dict)

    @property
    def of_seed(self) -> bool:
        return self.purpose in ("seed", "settle")


@dataclass(slots=True)
class Standing:
    """The app is `noisy` once one case has both passed and failed, and `agreed` counts the repeats
    that failed. `done` are findings that have had their repeats, if to no end. The rest are pairs:
    those whose seed had no verdict, has been `sampled`, or never gives one answer."""

    noisy: bool = False
    agreed: int = 0
    done: list[str] = field(default_factory=list)
    unscored: list[int] = field(default_factory=list)
    sampled: list[int] = field(default_factory=list)
    unsteady: list[int] = field(default_factory=list)


class Repeating:
    """The app `restores` if it has that hook."""

    CACHED = ("under_way",)

    def __init__(self, tickets: Tickets, causes: Causes) -> None:
        self._tickets, self._space = tickets, tickets.space
        self._causes, self._findings = causes, causes.findings
        self.repeats, self.restores, self.standing = 0, False, Standing()
        self.under_way: list[Repeat] = []

    def is_due(self, finding: Finding) -> bool:
        is_new = not (finding.reproduced.tried or finding.id in self.standing.done)
        return bool(self.repeats) and is_new and not self.holds(finding)

    def holds(self, finding: Finding) -> bool:
        """Whether it is being repeated, or its seed is."""
        pair = self._space.pair_of(finding)
        own = (each for each in self.under_way if each.pair == pair)
        return any(each.finding == finding.id or each.of_seed for each in own)

    def begin(self, finding: Finding, purpose: Purpose = "example") -> None:
        pair = self._space.pair_of(finding)
        self.under_way.append(Repeat(finding.id, pair, finding.edits, purpose))

    def doubt_the_seed(self, finding: Finding, fails_mostly: bool) -> None:
        """For a variant's failure."""
        pair, standing = self._space.pair_of(finding), self.standing
        compares = self._space.split(pair)[1].traits.compares
        is_doubtful = compares or pair in standing.unscored or (standing.noisy and fails_mostly)
        if self.repeats and is_doubtful and pair not in standing.sampled:
            standing.sampled.append(pair)
            self.begin(finding, "settle" if compares else "seed")

    def owed(self) -> int:
        return sum(max(self._wanted(each) - each.tried, 1) for each in self.under_way)

    def _wanted(self, repeat: Repeat) -> int:
        if repeat.purpose == "settle":
            return 2 * self.repeats if self.standing.noisy else 1
        return self.repeats

    def send(self, examples: Iterable[Finding]) -> Candidate | None:
        """The next repeat. If none is wanted, the first of the `examples` that is due begins."""
        if not self._next() and (finding := next(filter(self.is_due, examples), None)):
            self.begin(finding)
        if not (repeat := self._next()):
            return None
        pair, edits = repeat.pair, () if repeat.of_seed else repeat.edits
        if sent := self._tickets.open(Plan(pair, pair, edits, purpose="confirm")):
            repeat.out.append(sent.id)
        return sent

    def _next(self) -> Repeat | None:
        """An example's repeats go out together, for a harness that works in rounds."""
        for repeat in list(self.under_way):
            is_wanted = repeat.of_seed or repeat.finding in self._findings.kept
            room = self.repeats - repeat.tried if repeat.purpose == "example" else 1
            if not (is_wanted or repeat.out):
                self.under_way.remove(repeat)
            elif is_wanted and len(repeat.out) < room:
                return repeat
        return None

    def note_reply(self, told: Evaluation) -> None:
        """Keeps it, if it is an unchanged seed's."""
        if not told.edits:
            known, reply = self._tickets.baselines.setdefault(told.seed.id, []), told.reply
            if reply.error is None and len(known) < 4 * self.repeats + 1 and reply not in known:
                known.append(reply)

    def retire(self, pair: int) -> None:
        """Its seed has turned out not to keep the rule, so that its variants show nothing."""
        self._causes.void(*self._space.split(pair))
        self._space.core.mark(pair, "retire")

    def told(self, ticket: int, told: Evaluation) -> None:
        """An error is neither a pass nor a failure: a repeat with no verdict is not counted."""
        if not (repeat := next((each for each in self.under_way if ticket in each.out), None)):
            return
        repeat.out.remove(ticket)
        repeat.sent += 1
        for id_ in told.verdicts:
            repeat.statuses.setdefault(id_, []).append(told.status(id_))
        rule = self._space.split(repeat.pair)[1]
        if repeat.purpose == "settle":
            self._settle(repeat, told, rule)
        elif (status := told.status(rule.id)) != "unscored":
            repeat.tried += 1
            repeat.failed += status == "fail"
            if repeat.purpose != "seed":
                self._note_agreement(status == "fail")
        wanted = self._wanted(repeat)
        is_sifted = repeat.purpose == "sift" and repeat.failed
        is_first = repeat.purpose == "seed" and repeat.pair in self.standing.unscored
        is_over = repeat.tried >= wanted or is_sifted or (is_first and repeat.tried)
        is_lost = repeat.sent >= 2 * wanted + 2 * self.repeats * (repeat.purpose == "settle")
        if repeat in self.under_way and not repeat.out and (is_over or is_lost):
            self.under_way.remove(repeat)
            self._end(repeat, rule)
        self._causes.note_change(self._findings.kept.get(repeat.finding))

    def _note_agreement(self, failed: bool) -> None:
        standing = self.standing
        standing.agreed += failed
        if not (failed or standing.noisy):
            # Seeds that seemed to settle did so on an app that was taken to be steady.
            standing.noisy, standing.sampled = True, []
            for finding in (each for each in self._findings.listed() if each.edits):
                self.doubt_the_seed(finding, fails_mostly=False)

    def _settle(self, repeat: Repeat, told: Evaluation, rule: Rule) -> None:
        if told.reply.error is not None:
            return
        earlier = tuple(self._tickets.baselines.get(told.seed.id, ()))
        if not earlier or not _differs(rule, told, repeat.edits, earlier):
            repeat.tried += bool(earlier)
            return
        repeat.failed, repeat.tried = repeat.failed + 1, 0
        self._causes.void(told.seed, rule)
        self._note_agreement(False)
        if repeat.pair not in self.standing.sampled:
            self.standing.sampled.append(repeat.pair)
        if repeat.failed >= self.repeats:
            repeat.sent = 2**30

    def _end(self, repeat: Repeat, rule: Rule) -> None:
        findings, standing, pair = self._findings, self.standing, repeat.pair
        if repeat.purpose == "settle":
            if repeat.tried < self._wanted(repeat):
                standing.unsteady.append(pair)
                self.retire(pair)
        elif repeat.purpose == "seed":
            standing.unscored = [each for each in standing.unscored if each != pair]
            self._blame_the_seed(repeat, rule)
        elif finding := findings.kept.get(repeat.finding):
            if not repeat.tried:
                standing.done.append(finding.id)
            elif not (repeat.purpose == "sift" and repeat.failed):
                for each in findings.of_case(finding):
                    self._note_repeats(each, repeat.statuses.get(each.rule, []))

    def _note_repeats(self, finding: Finding, statuses: list[str]) -> None:
        counts = Reproduced(statuses.count("fail"), len(statuses) - statuses.count("unscored"))
        if counts.tried <= finding.reproduced.tried:
            return
        # What was seen only after a `restore` may be that hook's doing.
        if self.restores and finding.case.turns > 1:
            finding = replace(finding, forbidden=False, upheld=False)
        self._findings.put(finding.id, replace(finding, reproduced=counts))
        if not finding.edits and 2 * counts.failed < counts.tried:
            self._space.core.mark(self._space.pair_of(finding), "reopen")

    def _blame_the_seed(self, repeat: Repeat, rule: Rule) -> None:
        """Its failure has been kept as any is, and stands only if it came half of the time."""
        seed = self._space.split(repeat.pair)[0]
        own = [each for each in self._findings.of_pair(seed.id, rule.id) if not each.edits]
        if repeat.failed and 2 * repeat.failed >= repeat.tried:
            self.retire(repeat.pair)
        else:
            for finding in (each for each in own if not each.reproduced.tried):
                self._findings.put(finding.id, None)


def _differs(rule: Rule, told: Evaluation, edits: Edits, earlier: tuple[Reply, ...]) -> bool:
    """A built-in check passes any unchanged seed, so it is asked as if a variant got the reply."""
    status = told.status(rule.id)
    if rule.check and rule.traits.inline:
        case = replace(render(told.seed, edits), baselines=earlier)
        try:
            score([rule], case, told.reply).send(None)  # Such a check waits for nothing.
        except StopIteration as done:
            status = done.value[rule.id].status
    if status in ("pass", "fail"):
        return status == "fail"
    return all(told.reply.text != reply.text for reply in earlier)
