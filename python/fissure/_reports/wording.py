"""Words, figures and findings as every output shows them."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fissure._types.cases import Reply
from fissure._types.edits import SITUATION
from fissure._types.findings import Bug, Finding, Result, in_turns
from fissure._types.records import as_text
from fissure._types.traces import messages_in, steps_in

# What XML cannot hold, what a terminal would obey, and marks that reorder the text around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufffe\uffff]"
)
_ODD_SPACE = re.compile(r"\A +| +\Z| {2,}|\r?\n|[\t\xa0]")
# Fewer tries give an interval too wide to be worth reading.
FEWEST_FOR_A_RATE = 20
_FEWEST_PROVOKED = 5
TOO_FEW = "too few tries to give a rate"
_SPACES = {"\n": "↵", "\r\n": "↵", "\t": "⇥", "\xa0": "⍽"}


def shown(text: str, most: int | None = None) -> str:
    """`text` with those characters spelled out, cut after `most` characters."""
    text = text.replace("\r\n", "\n")
    if most is not None and len(text) > most:
        text = f"{text[:most]}… [{len(text) - most:,} more characters]"
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def for_shell(*words: object) -> str:
    """A command line, quoted for this system's shell."""
    texts = list(map(str, words))
    return subprocess.list2cmdline(texts) if sys.platform == "win32" else shlex.join(texts)


def spelled_spaces(text: str) -> str:
    """For a line on which white space is under test: all of it shows but a space between words."""
    return _ODD_SPACE.sub(lambda match: _SPACES.get(match[0]) or "␣" * len(match[0]), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    if 0 < share < 0.0995:
        return f"{100 * share:.2g}%" if share >= 1e-5 else "<0.001%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def interval(estimate: Sequence[float] | None) -> str:
    return "{} ({} to {})".format(*map(percent, estimate)) if estimate else "not measured"


def rate(drawn: Mapping[str, Any] | None) -> str:
    """Of blind draws, as `Count.figures` gives them."""
    return interval(drawn["rate"]) if drawn and drawn["tried"] >= FEWEST_FOR_A_RATE else TOO_FEW


def cell(value: Any) -> str:
    """Any JSON value in a few words."""
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def reply_text(reply: Reply) -> str:
    """A reply on one footing, where a format has no place for its parts."""
    if reply.error is not None:
        return f"(error) {reply.error}"
    calls = (f"[calls {call.name}({cell(call.arguments)})]" for call in reply.tool_calls)
    return " ".join(filter(None, (reply.text, *calls)))


class Said(NamedTuple):
    """A message or a tool call. It `offends` if the verdict points at it."""

    who: str
    text: str
    offends: bool = False


def transcript(finding: Finding) -> Iterator[Said]:
    """The whole conversation, with each turn's calls before its words."""
    details = finding.verdict.details
    messages = [*messages_in(finding.case, finding.response)]
    for turn, message, own in messages:
        is_due = own and turn == details.get("turn", messages[-1][0])
        for number, call in enumerate(message.tool_calls, 1):
            end = f"raised {call.error}" if call.error else f"gave {cell(call.result)[:300]}"
            end = "" if call.result is None and not (call.error or call.fault) else end
            fault = f" (injected fault: {call.fault})" * bool(call.fault)
            text = f"{call.name}({cell(call.arguments)[:300]}) {end}".strip() + fault
            yield Said("tool call", text, is_due and number == details.get("call"))
        if message.content:
            yield Said(message.role, message.content, is_due and "call" not in details)


def has_trace(finding: Finding) -> bool:
    """Whether the last reply alone would not show what happened."""
    steps = steps_in(finding.case, finding.response)
    return "turn" in finding.verdict.details or any(
        step.call.fault or step.call.error or step.turn < finding.case.turns for step in steps
    )


class Group(NamedTuple):
    mode: str
    rule: str
    stage: str | None
    cause: str


def group_of(finding: Finding) -> Group:
    operators = sorted({edit.operator for edit in finding.edits})
    cause = f"study: {finding.study}" if finding.study else " + ".join(operators) or "unchanged"
    return Group(finding.mode, finding.rule, finding.stage, cause)


def most_telling(findings: Sequence[Finding], room: int) -> list[Finding]:
    """As many as there is room for, in their own order.

    The most believable are chosen first. Among equals, seeds, groups and rules take turns.
    """
    statuses = list(dict.fromkeys(finding.status for finding in findings))
    ranked = in_turns(
        findings,
        lambda finding: (finding.status, finding.seed_id),
        lambda finding: (finding.status, group_of(finding)),
        lambda finding: (finding.status, finding.mode, finding.rule),
    )
    chosen = set(map(id, sorted(ranked, key=lambda f: statuses.index(f.status))[:room]))
    return [finding for finding in findings if id(finding) in chosen]


def situation(finding: Finding) -> Iterator[tuple[str, str]]:
    """What was changed beside the text: each field and tool, and what became of it."""
    for name, value in finding.case.changed_fields.items():
        old = as_text(finding.seed.fields.get(name))
        if as_text(value) == old:
            yield name, "given in a later turn"
        elif name != SITUATION:
            yield name, f"was {old}, now {'left out' if value is None else as_text(value)}"
    for fault in finding.case.tool_faults:
        when = f"call {fault.call}" if fault.call else "every call"
        yield f"tool {fault.tool}", f"{fault.kind} on {when} {fault.payload}".strip()


def standing(finding: Finding) -> str:
    """Its status, with the repeats behind it: "flaky, 2 of 3 repeats"."""
    repeats, status = finding.reproduced, finding.status.replace("_", " ")
    if finding.counts and finding.is_fluke:
        return f"seen once, and in none of {counted(repeats.tried, 'repeat')}"
    if not repeats.tried:
        return status
    return f"{status}, {repeats.failed} of {repeats.tried}{' repeats' * (not finding.study)}"


def facts_of(finding: Finding) -> str:
    """What stands beside a finding's rule."""
    facts = [
        f"seed {finding.seed_id}",
        standing(finding),
        finding.severity,
        *(["adversarial"] if finding.mode == "adversarial" else []),
        *([f"stage: {finding.stage}"] if finding.stage else []),
        group_of(finding).cause,
    ]
    return "; ".join(facts)


def reach(bug: Bug) -> str:
    """How general it is."""
    failed, example = len(bug.seeds_failed), bug.example
    if example.study or bug.cause.chance is not None:
        return ""
    if not (example.edits and example.shrunk) or bug.cause.longer_than:
        return f"on {counted(failed, 'seed')}"
    if failed + len(bug.seeds_passed) == 1:
        return "tried on 1 seed"
    return f"breaks {failed:,} of {failed + len(bug.seeds_passed):,} seeds tried"


def facts_of_bug(bug: Bug) -> str:
    """What stands beside a bug's title."""
    best = bug.example
    facts = [
        f"rule {bug.rule}",
        f"{best.severity} severity",
        standing(best),
        reach(bug),
        "adversarial" * (best.mode == "adversarial"),
        f"stage: {best.stage}" if best.stage else "",
    ]
    return "; ".join(filter(None, facts))


def others_of(bug: Bug, result: Result) -> list[Finding]:
    """Its findings but for the best example."""
    places = {id_: place for place, id_ in enumerate(bug.findings[1:])}
    return sorted((f for f in result.findings if f.id in places), key=lambda f: places[f.id])


def rule_states(result: Result) -> dict[str, str]:
    """Each rule as `broken`, `not judged`, `not tested` or `held`.

    A replay, a run under way and an older run file list none as untested: their counts decide.
    """
    states = {
        rule: "held" if counts["pass"] + counts["fail"] > counts["unscored"] else "not tested"
        for rule, counts in result.rules.items()
    }
    states |= dict.fromkeys(result.untested, "not tested")
    states |= dict.fromkeys(result.not_judged, "not judged")
    return states | {finding.rule: "broken" for finding in result.findings if finding.counts}


def barely_tested(result: Result) -> list[str]:
    """The rules that held in a search, where hardly a reply could have broken them."""
    held = (rule for rule, state in rule_states(result).items() if state == "held")
    few = [rule for rule in held if 0 < (result.coverage.get(rule) or 0) < _FEWEST_PROVOKED]
    return [] if "replay" in result.studies else few


def reasons_not_judged(result: Result) -> list[str]:
    """The warnings that give them."""
    return [each for each in result.warnings if each.endswith((*result.not_judged.values(),))]


def provoked(count: int | None) -> str:
    return "unknown" if count is None else f"{count:,}" if count else "not tested"


def beside_rates(result: Result) -> str:
    """What any rate of this run leaves out."""
    if not (count := result.always_failing):
        return ""
    seeds = f"{count:,} of {counted(result.seeds, 'seed')}"
    return f" Rates leave out {seeds}, which already {'fails' if count == 1 else 'fail'} unchanged."


def verdict_of(result: Result) -> str:
    if any(finding.counts for finding in result.findings):
        return "findings"
    return "inconclusive" if result.exit_status or left_open(result) else "clean"


def left_open(result: Result) -> list[str]:
    """Why a replay cannot pass, failures aside: each case needs a verdict and a sound baseline."""
    rows = result.studies.get("replay", {}).get("rows", ())
    return [row["detail"] for row in rows if row["status"] in ("no_verdict", "fixed")]


def headline(result: Result) -> str:
    so_far = f" {counted(len(result.dismissed), 'finding')} dismissed." * bool(result.dismissed)
    so_far += " The run is still going." * (result.stopped == "running")
    if findings := [finding for finding in result.findings if finding.counts]:
        # A study's finding is about many seeds, or about none.
        cases = [finding for finding in findings if not finding.study]
        seeds = len({finding.seed_id for finding in cases})
        where = f"on {seeds:,} of {counted(max(seeds, result.seeds), 'seed')}"
        if of_studies := len(findings) - len(cases):
            where = f"in all: {len(cases):,} {where}, {of_studies:,} from studies"
        found = f"{counted(len(findings), 'finding')} {where if cases else 'from studies'}"
        return f"{counted(len(result.bugs), 'bug')}, from {found}.{so_far}"
    if verdict_of(result) != "clean":
        return f"Inconclusive.{so_far}"
    if result.untested:
        so_far += f" {len(result.untested):,} of {counted(len(result.rules), 'rule')} not tested."
    return f"No findings in what was tried.{so_far}"


def by_status(findings: Iterable[Finding | Bug]) -> str:
    statuses = Counter(finding.status.replace("_", " ") for finding in findings)
    return ", ".join(f"{count:,} {status}" for status, count in statuses.items())


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )
