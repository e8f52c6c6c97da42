"""What a search knows of its failures: taking each result, keeping findings, and learning."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from itertools import product

from fissure._search.bugs.changes import Changes, changes_in
from fissure._search.bugs.grouping import bugs_in
from fissure._search.bugs.symptoms import wrong_reply_of
from fissure._search.causes import Causes, Node, plainness
from fissure._search.comparing import Comparing
from fissure._search.drawing import Drawing
from fissure._search.findings import Findings, has_steps
from fissure._search.isolating import Isolating
from fissure._search.ledger import ANY_TEXT, PASSED, Ledger, Sample
from fissure._search.measuring import Measuring
from fissure._search.moves import marked
from fissure._search.repeating import Repeating
from fissure._search.terms import Profile, Term, cause_of
from fissure._search.tickets import Tickets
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


class Inquiry:
    """`unexplained` are findings that wait to be followed up. A run says how many cases are `left`
    to it."""

    CACHED = ("unexplained", "_learned_at", "_all_learned_at")

    def __init__(self, tickets: Tickets, drawing: Drawing, compares: bool) -> None:
        self.tickets, self.drawing, self._space = tickets, drawing, (space := tickets.space)
        longest = max(len(seed.text) for seed in space.seeds) + _MOST_ADDED
        whens = {rule.id: rule.when or {} for rule in space.rules}
        self.ledger, self.findings = Ledger(whens, space.facts, space.rules, longest), Findings()
        # Dearer than a fact, which a seed would otherwise stand in for.
        self.ledger.seed_cost = 3 + math.log(len(space.seeds)) / 2
        self.causes = causes = Causes(self.ledger, self.findings)
        causes.comparing = Comparing(list(whens)) if compares else None
        self.isolating, self.repeating = Isolating(tickets, causes), Repeating(tickets, causes)
        self.measuring = Measuring(tickets, causes, drawing)
        self.unexplained, self.left = dict[str, None](), math.inf
        # The calls that had been made when each class was last learned, and when all were.
        self._learned_at, self._all_learned_at = dict[str, int](), 0
        # Samples since the journal was last taken, if it is to hold them.
        self.unwritten: list[Sample] | None = None
        space.ranges = self._ranges

    def bugs(self) -> list[Bug]:
        """Looking changes nothing: asking by the clock must not steer a run."""
        changes = self.changes()
        return changes.worse if changes else bugs_in(self.causes, self._space.rule_named)

    def changes(self) -> Changes | None:
        comparing = self.causes.comparing
        return changes_in(self.causes, comparing, self._space.rule_named) if comparing else None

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

    def told(self, ticket: int, told: Evaluation, case: Case) -> bool:
        """Takes a result. True if it has a failure that may be a new bug."""
        failures, taken = self.take(told, case), set[str]()
        if (comparing := self.causes.comparing) and told.purpose == "unguided":
            comparing.note_blind(told)
        for rule in told.verdicts if told.purpose == "confirm" else ():
            if comparing and (id_ := finding_id(rule, case)) in self.findings.kept:
                comparing.note_repeat(id_, told, rule)
        node, told = self.measuring.told(ticket, told, case), told.compared()
        if told.purpose in ("isolate", "spread", "confirm") or self.isolating.under_way:
            self.causes.has_news = True
            decided = (rule for rule in told.verdicts if told.status(rule) != "unscored")
            taken = self.isolating.told(ticket, dict.fromkeys(decided) | failures)
        news = [self.keep(each, node) for rule, each in failures.items() if rule not in taken]
        if told.purpose == "confirm":
            self.repeating.told(ticket, told)
        return any(news)

    def hear(self, told: Evaluation) -> None:
        """Takes a result that has no ticket."""
        if self.causes.comparing and not told.old:
            return
        told = replace(told, seed=self._space.seed_named(told.seed.id))
        for rule, failure in self.take(told).items():
            self.keep(failure)
            if not told.edits and self.findings.fails_unchanged(told.seed.id, rule):
                self.repeating.retire(self._space.pair(told.seed.id, rule))
        self.repeating.note_reply(told)
        # A repeat that lacked this verdict is worth making again.
        self.repeating.standing.done.clear()

    def take(self, told: Evaluation, case: Case | None = None) -> dict[str, Finding]:
        """Enters a sample, and gives its failures by rule.

        A seed's own failure says nothing of any edit, and nor do those of its variants.
        """
        seed_id, outcomes, failures = told.seed.id, {}, {}
        for id_, verdict in told.compared().verdicts.items():
            if not (rule := self._space.rule_named.get(id_)):
                continue
            # An agent that never calls the tool has kept the rule about it.
            is_kept = verdict.status == "not_applicable" and rule.traits.reads_trace
            # But other facts may have kept it from the step at which it goes wrong.
            if is_kept and has_steps(told.edits):
                is_kept = all(edit.action != "value" for edit in told.edits)
            if rule.traits.reads_trace and verdict.status in ("pass", "fail"):
                self.drawing.in_play.add(self._space.pair(seed_id, id_))
            if verdict.status == "pass" or (is_kept and not rule.why_not(case or told.case)):
                outcomes[id_] = PASSED
            elif verdict.status == "fail":
                # A seed's new answer breaks no promise.
                if told.edits or told.purpose == "seed" or not rule.traits.compares:
                    failures[id_] = self._finding(told, id_)
                if told.edits and not self._is_void(seed_id, id_):
                    outcomes[id_] = wrong_reply_of(failures[id_])
        is_evidence = told.purpose != "confirm" or self.repeating.standing.noisy
        if self._space.strikers and not failures and _missed(told, case):
            is_evidence = False
        self.enter(Sample(told, outcomes if is_evidence else {}, case=case))
        return failures

    def _finding(self, told: Evaluation, rule: str) -> Finding:
        space, before = self._space, next(iter(self.tickets.baselines.get(told.seed.id, ())), None)
        return Finding.of(told, space.rule_named[rule], rules=space.rules, baseline=before)

    def _is_void(self, seed_id: str, rule: str) -> bool:
        is_unsteady = self._space.pair(seed_id, rule) in self.repeating.standing.unsteady
        return is_unsteady or self.findings.fails_unchanged(seed_id, rule)

    def keep(self, finding: Finding, drawn_for: Node | None = None) -> bool:
        """Keeps a failure, unless its seed already shows the same. True if it may be a new bug."""
        findings, seed_id, rule = self.findings, finding.seed_id, finding.rule
        if finding.id in findings.kept or self._is_void(seed_id, rule):
            return False
        self.causes.has_news = True
        if not finding.edits:
            findings.put(finding.id, replace(finding, shrunk=True))
            return True
        wrong, others = wrong_reply_of(finding), findings.of_pair(seed_id, rule)
        kind, profile = self.ledger.kind(wrong), Profile.of(finding.seed, finding.edits)
        alike = [each for each in others if self.ledger.kind(findings.wrong[each.id]) == kind]
        is_its = drawn_for and self.ledger.class_of(rule, wrong) in drawn_for.learned
        node = drawn_for if is_its else self.causes.explains(rule, wrong, profile)
        if node and (is_its or self.causes.is_copy(finding, node)):
            twin = next(iter(self.causes.having(node.terms, alike)), None)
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
            self.causes.note_change(old)
            self.findings.put(id_, finding)
            self.causes.note_change(finding and self.findings.kept.get(finding.id))
        elif finding:
            self.keep(finding)

    def learn(self, everything: bool = False) -> None:
        causes, calls = self.causes, self._space.core.issued
        if everything or calls > _GROWTH * self._all_learned_at:
            causes.stale.update(dict.fromkeys(self.ledger.classes()))
            self._all_learned_at = calls
        wait, probed = min(calls // _WAIT, _LONGEST_WAIT), self.measuring.probed_classes()
        due = [c for c in causes.stale if calls - self._learned_at.get(c, -wait) >= wait]
        due = list(causes.stale) if everything else [c for c in due if c not in probed]
        for class_ in due:
            causes.learn(class_)
            self._learned_at[class_] = calls
            for node in causes.of_class(class_):
                # At a run's end, a lead has no use for an example.
                if node.is_listed or not everything:
                    self._tidy(node, class_)
            self.measuring.plan_probes(class_)
        for node in (node for class_ in due for node in causes.of_class(class_)):
            self.measuring.decide(node)
        if due:
            causes.weigh_softness(self.repeating.standing.noisy)
            self.steer()

    def _tidy(self, node: Node, class_: str) -> None:
        """Gives a cause an example if it has none, and a confirmed one a finding for each seed."""
        findings, members = self.findings, self.causes.members(node)
        for told, rule in () if members else self.ledger.failures_in(class_):
            if Profile.of(told.seed, told.edits).has(node.terms, self.ledger.whens):
                self.keep(self._finding(told, rule))
                break
        if node.confirmed and any(each.seed.max_turns for each in members):
            members = self._with_fewest_departures(node, members)
        pairs = set()
        for finding in members if node.confirmed else ():
            pair, id_ = (finding.seed_id, finding.rule), finding.id
            is_checked = finding.shrunk or finding.reproduced.tried or finding.vouched
            is_idle = not (is_checked or id_ in self.isolating.under_way)
            if pair in pairs and is_idle and self.causes.copied(finding):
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
            if not self._space.rule_named[finding.rule].traits.compares or not finding.edits:
                continue
            node = self.causes.home_of(finding)
            is_shown = finding.reproduced.tried or (node and node.confirmed)
            if self._space.pair_of(finding) in unsettled or not is_shown:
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
        avoided, self._space.too_long = [], None
        for node in (node for node in self.causes.live() if node.is_listed or not node.only_on):
            belief = 1.0 if node.confirmed else 1 / (1 + math.exp(-node.odds))
            chance = belief * (node.counts[0] + 0.5) / (node.counts[1] + 0.5)
            sorts = {term.sort for term in node.terms} - {"rule"}
            if sorts == {"edit"}:
                aspects = (term.values for term in node.terms if term.sort == "edit")
                avoided += [(marked(guess), chance) for guess in product(*aspects)]
            elif sorts == {"length"} and chance > 0.5:
                self._space.too_long = node.terms[0].values[0] or 0, chance
        self._space.core.avoid(avoided)

    def _ranges(self, rule: str) -> list[Condition]:
        """The conditions under which a rule is known to fail."""
        own = (node.terms for node in self.causes.listed() if node.shown and rule in node.rules)
        of_facts = (terms for terms in own if all(t.sort not in ("edit", "length") for t in terms))
        return [cause_of(terms, {}).where for terms in of_facts]


def _missed(told: Evaluation, case: Case | None) -> bool:
    """Whether it has a tool's fault that struck no call, and so says nothing of that fault."""
    if not told.reply.text or all(edit.action != "tool_fault" for edit in told.edits):
        return False
    return not any(step.call.fault for step in steps_in(case or told.case, told.reply))
