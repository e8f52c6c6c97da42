"""Repeats: the same case again, for what fresh cases cannot say.

- Of a seed that fails unchanged, and of an example: whether it fails each time.
- Of a failure that code did not see, such as a judge's: whether it counts at all. The first repeat
  that fails is the last.
- Of a seed whose variants fail: whether it keeps the rule itself. That is asked if it has had no
  verdict, if a random app fails most of its variants, and for a rule that compares with the seed's
  reply. There the seed is sent until its answer repeats, since a change proves nothing otherwise.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from fissure._core import Core
from fissure._search.findings import Findings
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._types.cases import Reply
from fissure._types.edits import Edits, render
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
    edits: Edits
    purpose: Purpose
    failed: int = 0
    tried: int = 0
    sent: int = 0
    out: list[int] = field(default_factory=list)
    statuses: dict[str, list[str]] = field(default_factory=dict)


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
    """`void` is called for a pair whose variants' failures have turned out to show nothing.
    The app `restores` if it has that hook."""

    def __init__(
        self, core: Core, space: Space, findings: Findings, void: Callable[[int], None]
    ) -> None:
        self._core, self._space, self._findings, self._void = core, space, findings, void
        self.repeats, self.restores, self.standing = 0, False, Standing()
        self.under_way: list[Repeat] = []
        # By seed id, its different replies.
        self.baselines: dict[str, list[Reply]] = {}

    def is_due(self, finding: Finding) -> bool:
        is_new = not (finding.reproduced.tried or finding.id in self.standing.done)
        return bool(self.repeats) and is_new and not self.holds(finding)

    def holds(self, finding: Finding) -> bool:
        """Whether it is being repeated, or its seed is."""
        pair = self._space.pair(finding.seed_id, finding.rule)
        return any(
            each.finding == finding.id or (each.pair == pair and each.purpose in ("seed", "settle"))
            for each in self.under_way
        )

    def begin(self, finding: Finding, purpose: Purpose = "example") -> None:
        pair = self._space.pair(finding.seed_id, finding.rule)
        self.under_way.append(Repeat(finding.id, pair, finding.edits, purpose))

    def doubt_the_seed(self, finding: Finding, fails_mostly: bool) -> None:
        """For a variant's failure."""
        pair, standing = self._space.pair(finding.seed_id, finding.rule), self.standing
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

    def next(self) -> tuple[Repeat, Plan] | None:
        """An example's repeats go out together, for a harness that works in rounds."""
        for repeat in list(self.under_way):
            finding, pair = self._findings.kept.get(repeat.finding), repeat.pair
            of_seed = repeat.purpose in ("seed", "settle")
            room = self.repeats - repeat.tried if repeat.purpose == "example" else 1
            if not (finding or of_seed or repeat.out):
                self.under_way.remove(repeat)
            elif (finding or of_seed) and len(repeat.out) < room:
                return repeat, Plan(pair, pair, () if of_seed else repeat.edits, purpose="confirm")
        return None

    def note_reply(self, seed_id: str, reply: Reply) -> None:
        known = self.baselines.setdefault(seed_id, [])
        if reply.error is None and len(known) < 4 * self.repeats + 1 and reply not in known:
            known.append(reply)

    def told(self, ticket: int, told: Evaluation) -> Repeat | None:
        """An error is neither a pass nor a failure: a repeat with no verdict is not counted."""
        if not (repeat := next((each for each in self.under_way if ticket in each.out), None)):
            return None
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
        return repeat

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
        earlier = tuple(self.baselines.get(told.seed.id, ()))
        if not earlier or not _differs(rule, told, repeat.edits, earlier):
            repeat.tried += bool(earlier)
            return
        repeat.failed, repeat.tried = repeat.failed + 1, 0
        self._void(repeat.pair)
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
                self._void(pair)
                self._core.mark(pair, "retire")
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
            self._core.mark(self._space.pair(finding.seed_id, finding.rule), "reopen")

    def _blame_the_seed(self, repeat: Repeat, rule: Rule) -> None:
        """Its failure has been kept as any is, and stands only if it came half of the time."""
        seed = self._space.split(repeat.pair)[0]
        own = [each for each in self._findings.of_pair(seed.id, rule.id) if not each.edits]
        if repeat.failed and 2 * repeat.failed >= repeat.tried:
            self._void(repeat.pair)
            self._core.mark(repeat.pair, "retire")
        else:
            for finding in (each for each in own if not each.reproduced.tried):
                self._findings.put(finding.id, None)


def _differs(rule: Rule, told: Evaluation, edits: Edits, earlier: tuple[Reply, ...]) -> bool:
    """A built-in check passes any unchanged seed, so it is asked as if a variant got the reply."""
    status = told.status(rule.id)
    if rule.check and rule.traits.inline:
        try:
            # Such a check waits for nothing.
            score([rule], replace(render(told.seed, edits), baselines=earlier), told.reply).send(
                None
            )
        except StopIteration as done:
            status = done.value[rule.id].status
    if status in ("pass", "fail"):
        return status == "fail"
    return all(told.reply.text != reply.text for reply in earlier)
