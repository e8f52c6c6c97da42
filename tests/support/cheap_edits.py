"""Drafts as the search makes them, and what an operator proposes for them."""

from random import Random

from fissure import Case, Draft, Rule, render
from fissure.guards import MeaningGuard

GUARD = MeaningGuard()


def draft_of(seed, guard=GUARD, secret=()):
    case = Case.of(seed)
    rule = Rule("rule", secret=secret)
    return Draft(case.text, case, rule, protected=guard.protected(case.text, case))


def allowed_edits(operator, draft, draws=300, guard=GUARD):
    rng = Random(0)
    edits = (operator.propose(draft, rng) for _ in range(draws))
    return [edit for edit in edits if edit is not None and guard.allows(edit, draft)]


def variants(operator, seed, draws=300, guard=GUARD):
    """The texts that one allowed edit makes of the seed."""
    draft = draft_of(seed, guard)
    edits = allowed_edits(operator, draft, draws, guard)
    return {render(draft.case.seed, [edit]).text for edit in edits}
