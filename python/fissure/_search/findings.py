"""The failures that a search keeps as findings: each with its reply, to be shown and replayed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fissure._search.bugs.symptoms import wrong_reply_of
from fissure._search.terms import Profile
from fissure._types.edits import Edits
from fissure._types.findings import Finding


def breaks_unchanged(finding: Finding) -> bool:
    """Whether its seed fails unedited, half of the time or more. That explains its variants."""
    return not finding.edits and 2 * finding.reproduced.failed >= finding.reproduced.tried


def has_steps(edits: Edits) -> bool:
    """Further turns and tools' faults lead an app somewhere, so their order and parts matter."""
    return any(edit.action in ("turn", "tool_fault") for edit in edits)


class Findings:
    """`given_up` are those that isolating could not finish, as for errors. `unwritten` have come,
    gone or changed since the journal was last taken."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self.kept: dict[str, Finding] = {}
        self.given_up: set[str] = set()
        self.unwritten: dict[str, None] = {}
        self.profiles: dict[str, Profile] = {}
        self.wrong: dict[str, str] = {}
        self._by_pair: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._by_wrong: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._listed: tuple[Finding, ...] | None = None
        for finding in findings:
            self.put(finding.id, finding)

    def listed(self) -> Sequence[Finding]:
        if self._listed is None:
            self._listed = tuple(self.kept.values())
        return self._listed

    def of_pair(self, seed_id: str, rule: str) -> list[Finding]:
        return [self.kept[id_] for id_ in self._by_pair.get((seed_id, rule), ())]

    def of_case(self, finding: Finding) -> list[Finding]:
        """It, and those of the other rules that its case broke."""
        own = finding.seed_id, finding.edits
        return [each for each in self.kept.values() if (each.seed_id, each.edits) == own]

    def with_wrong_reply(self) -> Iterable[tuple[tuple[str, str], Iterable[str]]]:
        """For each rule and wrong reply, the ids of its findings."""
        return self._by_wrong.items()

    def fails_unchanged(self, seed_id: str, rule: str) -> bool:
        """Where only the old version does, the new may still be worse on its variants."""
        return any(breaks_unchanged(f) and not f.fixed for f in self.of_pair(seed_id, rule))

    def is_open(self, id_: str) -> bool:
        """Whether this is a finding that isolating could still make smaller."""
        finding = self.kept.get(id_)
        return bool(
            finding and not (finding.shrunk or finding.reproduced.tried or id_ in self.given_up)
        )

    def put(self, id_: str, finding: Finding | None) -> None:
        """Puts `finding` for the one with this id, if any. Of two alike, the better known stays."""
        self._listed = None
        if old := self.kept.pop(id_, None):
            key = old.rule, self.wrong.pop(id_)
            del self._by_pair[old.seed_id, old.rule][id_], self._by_wrong[key][id_]
            del self.profiles[id_]
            if not self._by_wrong[key]:
                del self._by_wrong[key]
            self.unwritten[id_] = None
        if finding is None:
            return
        if twin := self.kept.get(id_ := finding.id):
            is_better = (twin.shrunk or twin.reproduced.tried) > finding.reproduced.tried
            if is_better and not twin.is_fluke:
                return
            self.put(id_, None)
        self.kept[id_], self.wrong[id_] = finding, wrong_reply_of(finding)
        self.profiles[id_] = Profile.of(finding.seed, finding.edits)
        self._by_pair[finding.seed_id, finding.rule][id_] = self.unwritten[id_] = None
        self._by_wrong[finding.rule, self.wrong[id_]][id_] = None
