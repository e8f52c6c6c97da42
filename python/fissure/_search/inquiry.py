"""What a search knows of its failures: taking each result, keeping findings, and learning."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

from fissure._core import Core
from fissure._search.bugs.changes import Changes, changes_in
from fissure._search.bugs.grouping import bugs_in
from fissure._search.bugs.symptoms import wrong_reply_of
from fissure._search.causes import Causes, Node, plainness
from fissure._search.comparing import of_cause
from fissure._search.drawing import Drawing
from fissure._search.findings import Findings, has_steps
from fissure._search.isolating import Isolating
from fissure._search.ledger import ANY_TEXT, PASSED, Ledger, Sample
from fissure._search.measuring import Measuring
from fissure._search.moves import marked
from fissure._search.repeating import Repeating
from fissure._search.space import Space
from fissure._search.strategy import Plan
from fissure._search.terms import Profile, Term, cause_of
from fissure._types.cases import Case
from fissure._types.conditions import Condition
from fissure._types.edits import about, without
from fissure._types.findings import Evaluation, Finding, finding_id
from fissure._types.results import Bug
from fissure._types.traces import steps_in

# About the most characters that a stack of edits adds.
_MOST_ADDED = 200
# The findings of one seed and rule, after which a new one pushes out an old one that is alike.
_MOST_A_PAIR = 48
# Learning waits for one call in this many so far, and for no more than `_LONGEST_WAIT`. All is
# learned again whenever the calls have grown by `_GROWTH`, for the passes' sake.
_WAIT, _LONGEST_WAIT, _GROWTH = 200, 1000, 1.15


@dataclass(slots=True)
class Learning:
    """The calls that had been made when each class was last learned, and when all were."""

    of_class: dict[str, int] = field(default_factory=dict)
    of_all: int = 0


class Inquiry:
    """`unexplained` are findings that wait to be followed up. `too_long` is a length that fails,
    with its chance. A run says how many cases are `left` to it."""

    def __init__(
        self, core: Core, space: Space, drawing: Drawing, open_: Callable[[Plan], int | None]
    ) -> None:
        self._core, self._space = core, space
        longest = max(len(seed.text) for seed in space.seeds) + _MOST_ADDED
        self.ledger = Ledger(space.rules, space.facts, space.rules, longest)
        # Dearer than a fact, which a seed would otherwise stand in for.
        self.ledger.seed_cost = 3 + math.log(len(space.seeds)) / 2
        self.findings, self.learning = Findings(), Learning()
        self.unexplained: dict[str, None] = {}
        self.too_long: tuple[int, float] | None = None
        self.causes = Causes(self.ledger, self.findings)
        self.drawing = drawing
        self.isolating = Isolating(core, space, self.findings, self._isolated)
        self.measuring = Measuring(space, self.causes, self.drawing, open_)
        self.repeating = Repeating(core, space, self.findings, self._void)
        self.left, self.has_news = math.inf, True
        # Samples since the journal was last taken, if it is to hold them.
        self.unwritten: list[Sample] | None = None
        space.ranges = self._ranges

    def bugs(self) -> list[Bug]:
        """Looking changes nothing: asking by the clock must not steer a run."""
        if changes := self.changes():
            return changes.worse
        return bugs_in(self.causes, {rule.id: rule for rule in self._space.rules})

    def changes(self) -> Changes | None:
        comparing, rules = self.causes.comparing, {rule.id: rule for rule in self._space.rules}
        return changes_in(self.causes, comparing, rules) if comparing else None

    def enter(self, sample: Sample) -> None:
        ledger = self.ledger
        for wrong in ledger.add(sample):
            self.causes.split_off(wrong)
        if self.unwritten is not None:
            self.unwritten.append(sample)
        if ledger.is_full:
            listed, whens = self.causes.listed(), ledger.whens

            def is_needed(old: Sample) -> bool:
                if old.told.purpose not in ("isolate", "spread"):
                    return False
                profile = Profile.of(old.told.seed, old.told.edits)
                return any(profile.has(node.terms, whens) for node in listed)

            ledger.forget(is_needed)

    def told(self, ticket: int, told: Evaluation, case: Case, has_reply: bool = True) -> bool:
        """Takes a result. True if it has a failure that may be a new bug."""
        failures = self.take(told, case)
        taken, node = set[str](), None
        self._compare(ticket, told, case)
        told = told.compared()
        if told.purpose in ("isolate", "spread", "confirm") or self.isolating.under_way:
            self.has_news = True
            node = self._measured(ticket, told, case, self.ledger.samples[-1].outcomes)
            decided = (rule for rule in told.verdicts if told.status(rule) != "unscored")
            taken = self.isolating.told(ticket, dict.fromkeys(decided) | failures)
        news = [self.keep(each, node) for rule, each in failures.items() if rule not in taken]
        if told.purpose == "confirm" and (repeat := self.repeating.told(ticket, told)):
            self._note_change(self.findings.kept.get(repeat.finding))
        if has_reply and not told.edits:
            self.repeating.note_reply(told.seed.id, told.reply)
        return any(news)

    def _compare(self, ticket: int, told: Evaluation, case: Case) -> None:
        """Counts a pair in the test that it was drawn for."""
        if not (comparing := self.causes.comparing):
            return
        terms, is_probe, aimed = self.measuring.work.out.get(ticket, ((), True, ""))
        if told.purpose == "unguided":
            comparing.note_blind(told)
        elif told.purpose == "confirm":
            for rule in told.verdicts:
                if (id_ := finding_id(rule, case)) in self.findings.kept:
                    comparing.note_repeat(id_, told, rule)
        elif not is_probe and (node := self.causes.nodes.get(terms)):
            comparing.note(of_cause(terms), told, {aimed, *node.rules})

    def recall(self, told: Evaluation) -> None:
        """Takes a stored result, whose failures were dealt with at the time."""
        self.take(told)
        if not told.edits:
            self.repeating.note_reply(told.seed.id, told.reply)

    def hear(self, told: Evaluation) -> None:
        """Takes a result that has no ticket."""
        if self.causes.comparing and not told.old:
            return
        told = replace(told, seed=self._space.seeds[self._space.seed_numbers[told.seed.id]])
        for rule, failure in self.take(told).items():
            self.keep(failure)
            if not told.edits and self.findings.fails_unchanged(told.seed.id, rule):
                self._void(pair := self._space.pair(told.seed.id, rule))
                self._core.mark(pair, "retire")
        if not told.edits:
            self.repeating.note_reply(told.seed.id, told.reply)
        # A repeat that lacked this verdict is worth making again.
        self.repeating.standing.done.clear()

    def take(self, told: Evaluation, case: Case | None = None) -> dict[str, Finding]:
        """Enters a sample, and gives its failures by rule.

        A seed's own failure says nothing of any edit, and nor do those of its variants.
        """
        rules, seed_id, outcomes, failures = self._space.rules, told.seed.id, {}, {}
        for id_, verdict in told.compared().verdicts.items():
            if id_ not in self._space.rule_numbers:
                continue
            rule = rules[self._space.rule_numbers[id_]]
            # An agent that never calls the tool has kept the rule about it.
            is_kept = verdict.status == "not_applicable" and rule.traits.reads_trace
            # But other facts may have kept it from the step at which it goes wrong.
            is_kept = is_kept and not (
                has_steps(told.edits) and any(e.action == "value" for e in told.edits)
            )
            if rule.traits.reads_trace and verdict.status in ("pass", "fail"):
                self.drawing.in_play.add(self._space.pair(seed_id, id_))
            if verdict.status == "pass" or (is_kept and not rule.why_not(case or told.case)):
                outcomes[id_] = PASSED
            elif verdict.status == "fail":
                # A seed's new answer breaks no promise.
                if told.edits or told.purpose == "seed" or not rule.traits.compares:
                    before = next(iter(self.repeating.baselines.get(seed_id, ())), None)
                    failures[id_] = Finding.of(told, rule, rules=rules, baseline=before)
                if told.edits and not self._is_void(seed_id, id_):
                    outcomes[id_] = wrong_reply_of(failures[id_])
        is_evidence = told.purpose != "confirm" or self.repeating.standing.noisy
        if self._space.strikers and not failures and _missed(told, case):
            is_evidence = False
        self.enter(Sample(told, outcomes if is_evidence else {}, case=case))
        return failures

    def _is_void(self, seed_id: str, rule: str) -> bool:
        is_unsteady = self._space.pair(seed_id, rule) in self.repeating.standing.unsteady
        return is_unsteady or self.findings.fails_unchanged(seed_id, rule)

    def _measured(
        self, ticket: int, told: Evaluation, case: Case, outcomes: Mapping[str, str]
    ) -> Node | None:
        """The cause that it was a fresh case of, if any."""
        terms, is_probe, aimed = self.measuring.work.out.pop(ticket, ((), False, ""))
        if not (aimed and (node := self.causes.nodes.get(terms))):
            return None
        self.causes.stale.update(dict.fromkeys(node.learned))
        if not is_probe:
            profile = Profile.of(told.seed, told.edits, case)
            # A customer may never have come to the place of its departure.
            outcomes = outcomes if profile.has(node.terms, self.ledger.whens) else {}
            self.causes.note_fresh(node, aimed, told.seed.id, outcomes, profile)
            self._decide(node)
        return None if is_probe else node

    def _decide(self, node: Node) -> None:
        was_confirmed = node.confirmed
        self.causes.decide(node)
        failed, tried = node.rate
        if node.confirmed and not was_confirmed and failed == tried:
            for best in self.causes.members(node)[:1]:
                for each in self.findings.of_case(best):
                    self.findings.put(each.id, replace(each, vouched=True))

    def keep(self, finding: Finding, drawn_for: Node | None = None) -> bool:
        """Keeps a failure, unless its seed already shows the same. True if it may be a new bug."""
        findings, seed_id, rule = self.findings, finding.seed_id, finding.rule
        if finding.id in findings.kept or self._is_void(seed_id, rule):
            return False
        self.has_news = True
        if not finding.edits:
            findings.put(finding.id, replace(finding, shrunk=True))
            return True
        wrong, others = wrong_reply_of(finding), findings.of_pair(seed_id, rule)
        kind, profile = self.ledger.kind(wrong), Profile.of(finding.seed, finding.edits)
        alike = [each for each in others if self.ledger.kind(findings.wrong[each.id]) == kind]
        is_its = drawn_for and self.ledger.class_of(rule, wrong) in drawn_for.learned
        node = drawn_for if is_its else self.causes.explains(rule, wrong, profile)
        if node and (is_its or self.causes.is_copy(finding, node)):
            whens = self.ledger.whens
            twins = (e for e in alike if findings.profiles[e.id].has(node.terms, whens))
            twin = min(twins, key=plainness, default=None)
            # A lucky pass may have kept an idle departure in one that counts as shrunk.
            may_go = twin and (findings.is_open(twin.id) or finding.seed.max_turns)
            is_better = twin and may_go and twin.edits[len(finding.edits) :]
            # A run that has findings enough is only finishing with those.
            if (twin and not is_better) or not self.left:
                return False
            if twin:
                findings.put(twin.id, None)
        else:
            node, self.causes.stale[self.ledger.class_of(rule, wrong)] = None, None
            self.unexplained[finding.id] = None
        if len(others) >= _MOST_A_PAIR and alike[1:]:
            findings.put(max(alike, key=plainness).id, None)
        is_small = len(finding.edits) == 1 and finding.edits[0].action != "audio"
        is_small = is_small or bool(node and self._needs_all(node, finding))
        findings.put(finding.id, finding := replace(finding, shrunk=is_small))
        if node:
            return False
        failed, tried = self.ledger.count((), [rule], seeds=[seed_id]) if others[1:] else (0, 1)
        is_its_own = not any(map(about, finding.edits))
        self.repeating.doubt_the_seed(finding, fails_mostly=is_its_own and 2 * failed > tried)
        if self.repeating.standing.noisy and not finding.upheld and self.repeating.is_due(finding):
            self.repeating.begin(finding, "sift")
        is_usual = kind != ANY_TEXT and len(self.ledger.wrong[rule].get(wrong, ())) > 1
        return not (is_usual and len(self.ledger.wrong[rule]) > 1)

    def _needs_all(self, node: Node, finding: Finding) -> bool:
        """Whether it has no edit beyond those that give it the cause and put its rule in play."""
        terms = (*node.terms, Term("rule", finding.rule))
        parts = (without(finding.edits, [edit]) for edit in finding.edits)
        is_plain = all(edit.action not in ("audio", "turn") for edit in finding.edits)
        return is_plain and not any(
            Profile.of(finding.seed, part).has(terms, self.ledger.whens) for part in parts
        )

    def revise(self, id_: str, finding: Finding | None) -> None:
        old = self.findings.kept.get(id_)
        if old or (finding and (finding.shrunk or finding.reproduced.tried)):
            self._note_change(old)
            self.findings.put(id_, finding)
            self._note_change(finding and self.findings.kept.get(finding.id))
        elif finding:
            self.keep(finding)

    def _note_change(self, finding: Finding | None) -> None:
        self.has_news = True
        if finding and finding.edits:
            self.causes.stale[self.causes.class_of(finding)] = None

    def _isolated(self, finding: Finding) -> None:
        self._note_change(self.findings.kept.get(finding.id))

    def _void(self, pair: int) -> None:
        """Its variants' failures so far were the seed's doing."""
        seed, rule = self._space.split(pair)
        for finding in self.findings.of_pair(seed.id, rule.id):
            if finding.edits:
                self._note_change(finding)
                self.findings.put(finding.id, None)
        for sample in self.ledger.samples:
            if sample.told.seed.id == seed.id:
                sample.outcomes.pop(rule.id, None)
        self.ledger.rebuild()

    def learn(self, everything: bool = False) -> None:
        causes, learned, calls = self.causes, self.learning, self._core.issued
        if everything or calls > _GROWTH * learned.of_all:
            causes.stale.update(dict.fromkeys(self.ledger.classes()))
            learned.of_all = calls
        wait, probed = min(calls // _WAIT, _LONGEST_WAIT), self.measuring.probed_classes()
        due = [c for c in causes.stale if calls - learned.of_class.get(c, -wait) >= wait]
        due = list(causes.stale) if everything else [c for c in due if c not in probed]
        for class_ in due:
            causes.learn(class_)
            learned.of_class[class_] = calls
            for node in causes.of_class(class_):
                # At a run's end, a lead has no use for an example.
                if node.is_listed or not everything:
                    self._tidy(node, class_)
            self.measuring.plan_probes(class_)
        for node in (node for class_ in due for node in causes.of_class(class_)):
            self._decide(node)
        if due:
            causes.weigh_softness(self.repeating.standing.noisy)
            self.steer()

    def _tidy(self, node: Node, class_: str) -> None:
        """Gives a cause an example if it has none, and a confirmed one a finding for each seed."""
        space, findings, members = self._space, self.findings, self.causes.members(node)
        for told, rule in () if members else self.ledger.failures_in(class_):
            if Profile.of(told.seed, told.edits).has(node.terms, self.ledger.whens):
                before = next(iter(self.repeating.baselines.get(told.seed.id, ())), None)
                own = space.rules[space.rule_numbers[rule]]
                self.keep(Finding.of(told, own, rules=space.rules, baseline=before))
                break
        if node.confirmed and any(each.seed.max_turns for each in members):
            members = self._with_fewest_departures(node, members)
        pairs = set()
        for finding in members if node.confirmed else ():
            pair, id_ = (finding.seed_id, finding.rule), finding.id
            is_idle = not (
                finding.shrunk or finding.reproduced.tried or id_ in self.isolating.under_way
            )
            is_its = self.causes.copied(finding)
            if pair in pairs and is_idle and is_its and not finding.vouched:
                findings.put(id_, None)
            pairs.add(pair)

    def _with_fewest_departures(self, node: Node, members: list[Finding]) -> list[Finding]:
        """Where a bug fires part of the time, a lucky pass keeps an idle departure in an example.
        The confirmed cause knows better, and its fresh cases have none."""
        small = [each for each in members if self._needs_all(node, each)]
        for each in members if small else ():
            if each.shrunk != (each in small) and self.causes.home_of(each) is node:
                self.findings.put(each.id, replace(each, shrunk=each in small))
        return self.causes.members(node)

    def unsteady_seeds(self, rule: str) -> list[str]:
        """Those that never give one answer, so that this rule could not compare with it."""
        pairs = map(self._space.split, self.repeating.standing.unsteady)
        return sorted({seed.id for seed, its in pairs if its.id == rule})

    def drop_doubtful(self) -> Counter[str]:
        """Drops, and counts by rule, the changed answers that were never set against chance.

        They stand where the app has shown itself steady.
        """
        standing, dropped = self.repeating.standing, Counter[str]()
        is_steady = standing.agreed and not standing.noisy
        unsettled = {each.pair for each in self.repeating.under_way if each.purpose == "settle"}
        for finding in () if is_steady else self.findings.listed():
            pair = self._space.pair(finding.seed_id, finding.rule)
            if not self._space.split(pair)[1].traits.compares or not finding.edits:
                continue
            node = self.causes.home_of(finding)
            is_shown = finding.reproduced.tried or (node and node.confirmed)
            if pair in unsettled or not is_shown:
                dropped[finding.rule] += 1
                self.findings.put(finding.id, None)
        return dropped

    def go_on(self, has_causes: bool) -> None:
        """From stored facts alone. An older release stored its findings, and not their causes."""
        findings, causes = self.findings, self.causes
        self.unexplained = dict.fromkeys(filter(findings.is_open, findings.kept))
        standing = self.repeating.standing
        for finding in () if has_causes else findings.listed():
            standing.agreed += finding.reproduced.failed
            standing.noisy |= finding.reproduced.failed < finding.reproduced.tried
            if finding.edits and not self.ledger.failure_of(finding.case, finding.rule):
                told = Evaluation("isolate/", finding.seed, finding.edits, finding.response, {})
                self.enter(Sample(told, {finding.rule: findings.wrong[finding.id]}, whole=False))
        for class_ in () if has_causes else self.ledger.classes():
            causes.learn(class_, believed=True)
        self.steer()

    def steer(self) -> None:
        """Rollouts keep away from a cause as far as it is likely to fail."""
        avoided, self.too_long = [], None
        for node in (node for node in self.causes.live() if node.is_listed or not node.only_on):
            belief = 1.0 if node.confirmed else 1 / (1 + math.exp(-node.odds))
            chance = belief * (node.counts[0] + 0.5) / (node.counts[1] + 0.5)
            sorts = {term.sort for term in node.terms} - {"rule"}
            if sorts == {"edit"}:
                aspects = (term.values for term in node.terms if term.sort == "edit")
                avoided += [(marked(guess), chance) for guess in product(*aspects)]
            elif sorts == {"length"} and chance > 0.5:
                self.too_long = node.terms[0].values[0] or 0, chance
        self._core.avoid(avoided)

    def _ranges(self, rule: str) -> list[Condition]:
        """The conditions under which a rule is known to fail."""
        nodes = (node for node in self.causes.nodes.values() if node.is_listed and node.shown)
        return [
            cause_of(node.terms, {}).where
            for node in nodes
            if rule in node.rules
            and all(term.sort not in ("edit", "length") for term in node.terms)
        ]


def _missed(told: Evaluation, case: Case | None) -> bool:
    """Whether it has a tool's fault that struck no call, and so says nothing of that fault."""
    if not told.reply.text or all(edit.action != "tool_fault" for edit in told.edits):
        return False
    return not any(step.call.fault for step in steps_in(case or told.case, told.reply))
