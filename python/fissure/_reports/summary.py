"""The closing summary of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Column, Table
from rich.text import Text

from fissure._reports.example import clipped, example
from fissure._reports.verdicts import (
    barely_tested,
    beside_rates,
    cost,
    facts_of_bug,
    headline,
    is_severe,
    journey_lines,
    measured,
    on_all_rules,
    reasons_not_judged,
    rule_rows,
    rule_states,
    status_of,
    times,
    verdict_of,
    with_a_cause,
    with_no_pattern,
    wrong_reply,
)
from fissure._reports.wording import (
    FEWEST_FOR_A_RATE,
    counted,
    for_shell,
    percent,
    rate,
    shown,
)
from fissure._search.bugs.symptoms import symptom_of
from fissure._types.errors import some
from fissure._types.results import Bug, Result
from fissure._types.rules import SEVERITIES

# What a cap covered is a plain fact, though it is stored as a warning.
_ON_CAPS = "The cap on"
_BARELY = "held, but barely tested"
_STATE_STYLES = {
    "broken": "red",
    **dict.fromkeys(("not judged", "not tested", _BARELY), "yellow"),
    "held": "green",
}
_MOST_JOURNEY = 3
_SMALLEST_SCREEN, _LARGEST_SCREEN = 24, 50
_MOST_ROWS, _MOST_RULES, _MOST_WARNINGS, _FEWEST_TITLES = 12, 5, 4, 4


def print_summary(
    console: Console,
    result: Result,
    top: int | None = None,
    verbose: bool = False,
    earlier: Path | None = None,
) -> None:
    """The verdict, the bugs, each rule's state, the cost and the next command.

    With no `top`, as many bugs get an example as leave all that on one screen. `earlier` is the
    run that this one retested.
    """
    verdict, style = _verdict(result)
    bugs = result.bugs if verbose else with_a_cause(result.bugs)
    ending: list[RenderableType] = [*(_tables(result) if verbose else _no_pattern(console, result))]
    ending += _ending(result, verbose, earlier)
    if verbose:
        top, room = len(bugs) if top is None else top, len(bugs)
    else:
        screen = min(max(console.height, _SMALLEST_SCREEN), _LARGEST_SCREEN)
        room = screen - _height(console, Text(verdict), *ending) - 1
    for part in (Text(verdict, style), *_bugs(console, bugs, top, room), *ending):
        console.print(part, soft_wrap=isinstance(part, Text))


def _height(console: Console, *parts: RenderableType) -> int:
    return sum(len(console.render_lines(part, pad=False)) or 1 for part in parts)


def _bugs(
    console: Console, bugs: Sequence[Bug], top: int | None, room: int
) -> Iterator[RenderableType]:
    """Examples first, and then titles, in `room` lines. With `top`, the examples take no room."""
    done = 0
    for bug in bugs[:top]:
        parts = _in_full(console, done + 1, bug)
        if top is None:
            height = _height(console, *parts)
            titles = (_titled(n, each) for n, each in enumerate(bugs[done + 1 :][:_FEWEST_TITLES]))
            if done and height > room - _height(console, *titles):
                break
            room -= height
        yield from parts
        done += 1
    if done == len(bugs):
        return
    yield Text()
    for place, bug in enumerate(bugs[done:] if top != 0 else ()):
        room -= _height(console, line := _titled(done + 1, bug))
        if room < 2 and place >= _FEWEST_TITLES:
            break
        yield line
        done += 1
    more = f"… and {len(bugs) - done:,} more. " * (done < len(bugs))
    yield Text(f"{more}The report has every example, as does a run with --verbose.", "dim")


def _in_full(console: Console, number: int, bug: Bug) -> list[RenderableType]:
    lines = (
        Text(f"{number}. {shown(bug.title)}", "bold"),
        Text(f"   {measured(bug)}"),
        Text(shown(f"   {facts_of_bug(bug)}"), "dim"),
    )
    return [Text(), *(line for line in lines if line.plain.strip()), example(console, bug.example)]


def _titled(number: int, bug: Bug) -> Text:
    fresh = f"fails {bug.rate.failed:,} of {bug.rate.tried:,}" if bug.rate else ""
    return _in_brief(f"{number}.", bug, [status_of(bug), fresh], "bold")


def _in_brief(mark: str, bug: Bug, facts: Sequence[str], style: str) -> Text:
    rules = (rule for rule in bug.rules if f"`{rule}`" not in bug.title)
    beside = shown(f"  ({', '.join(filter(None, (*rules, *facts, bug.id)))})")
    return Text.assemble((shown(f"{mark} {bug.title}"), style), (beside, "dim"))


def _no_pattern(console: Console, result: Result) -> Iterator[RenderableType]:
    """A line for each entry that is severe or that a judge has named, and one for all the others.

    The gravest has its example, unless a bug with a cause is as grave.
    """
    entries, causes = with_no_pattern(result.bugs), with_a_cause(result.bugs)
    named = [bug for bug in entries if symptom_of(bug.example).what == "fault"]
    apart = [bug for bug in entries if is_severe(bug) or bug in named]
    apart = apart if apart or causes else entries[:1]
    yield from [Text()] * bool(apart)
    for bug in apart:
        share, severity = percent(bug.cause.chance or 0), bug.example.severity
        what = f"`{bug.rule}` gets {wrong_reply(bug)} {times(bug)}, in {share} of cases"
        title = bug.title if bug in named else f"No pattern: {what}"
        style = "bold red" if is_severe(bug) else "bold"
        yield _in_brief("-", replace(bug, title=title), [f"{severity} severity"], style)
        graver = SEVERITIES[SEVERITIES.index(severity) :]
        if bug is apart[0] and not any(each.example.severity in graver for each in causes):
            yield example(console, bug.example)
    by_rule: dict[str, list[Bug]] = {}
    for bug in (bug for bug in entries if bug not in apart):
        by_rule.setdefault(bug.rule, []).append(bug)
    told = []
    for rule, bugs in by_rule.items():
        share = percent(min(1, sum(bug.cause.chance or 0 for bug in bugs)))
        kinds = ", ".join(f"{wrong_reply(bug)} {times(bug)}" for bug in bugs)
        told.append(f"{rule} in {share} of cases ({kinds})")
    yield Text()
    if told:
        heading = f"{'Other failures' if apart else 'Failures'} with no pattern: "
        yield Text.assemble((heading, "bold"), shown("; ".join(told)), ".")


def _ending(result: Result, verbose: bool, earlier: Path | None) -> Iterator[RenderableType]:
    most = None if verbose else _MOST_RULES
    if result.all_rules:
        yield from _compared(result, most)
    else:
        yield from (*_states(result), *_rates(result, most))
    for heading, line in [*journey_lines(result).items()][: None if verbose else _MOST_JOURNEY]:
        yield Text(shown(f"{heading}: {line}."))
    yield from (_study(*each) for each in result.studies.items() if not verbose)
    warnings = [each for each in result.warnings if verbose or not _is_said(each, result)]
    on_caps = [each for each in warnings if each.startswith(_ON_CAPS)]
    warnings = [each for each in warnings if each not in on_caps]
    most = None if verbose else _MOST_WARNINGS
    yield from (Text(f"Warning: {shown(each)}", "yellow") for each in warnings[:most])
    if more := len(warnings[most:] if most else ()):
        yield Text(f"… and {counted(more, 'more warning')}, in the report.", "yellow")
    yield from (Text(shown(each)) for each in on_caps)
    if verbose:
        outcomes = ", ".join(f"{count:,} {name}" for name, count in result.outcomes.items())
        seeds = counted(result.seeds, "seed")
        yield Text(f"{counted(result.evaluations, 'evaluation')} of {seeds}: {outcomes}.")
    if result.stopped == "endpoint":
        yield from (Text(shown(f"Stopped: {result.reason}"), "red"), Text(cost(result)))
    else:
        yield Text(shown(f"{cost(result)} {result.reason}"))
    path, decided = result.path and shown(for_shell(result.path)), result.outcomes
    is_set_up = result.not_judged or (result.stopped == "budget" and not result.calls["target"])
    if result.exit_status == 3 and not (decided["pass"] + decided["fail"] or is_set_up):
        yield Text("Mend that, and test the set-up with:  fissure check")
    elif path and result.stopped not in ("interrupted", "endpoint"):
        compare = earlier and f"diff {shown(for_shell(earlier))} {path}"
        yield Text(f"Next:  fissure {compare or f'report {path} --out report.html'}")
    if path and result.stopped in ("interrupted", "endpoint"):
        yield Text(f"Everything is saved. Go on with:  fissure resume {path}")


def _compared(result: Result, most: int | None) -> Iterator[RenderableType]:
    """Each rule's two rates, and what was fixed."""
    rows = rule_rows(result)
    if any(row["draws"] for row in rows):
        table = plain_table(*rows[0], justify="left")
        for row in rows[: most and 2 * most]:
            state = row["confirmed"]
            style = "red" if "worse" in state else "green" if state == "better" else None
            table.add_row(*(Text(shown(str(each))) for each in row.values()), style=style)
        yield table
        if more := len(rows) - table.row_count:
            yield Text(f"… and {counted(more, 'more rule')}, in the report.", "dim")
    for bug in result.fixed[:most]:
        yield Text.assemble(("Fixed: ", "green"), shown(bug.title))
    if more := len(result.fixed[most:] if most else ()):
        yield Text(f"… and {more:,} more fixed, in the report.", "dim")


def _rates(result: Result, most: int | None) -> Iterator[Text]:
    """Each rule's, the highest first."""
    rated = [
        (drawn["failed"] / drawn["tried"], rule, f"{' attacks' * (mode != 'fuzz')} {rate(drawn)}")
        for rule, modes in result.rates.items()
        for mode, drawn in modes.items()
        if drawn["tried"] >= FEWEST_FOR_A_RATE
    ]
    rated.sort(key=lambda each: -each[0])
    said = [f"{rule}{words}" for _, rule, words in rated[:most]]
    said += [f"{len(rated) - len(said):,} more in the report"] * (len(said) < len(rated))
    if few := sorted(result.rules.keys() - {rule for _, rule, _ in rated}):
        said.append(f"too few to give a rate for {some(few)}")
    if rated:
        yield Text(shown(f"Blind draws that fail: {'; '.join(said)}.{beside_rates(result)}"))
    elif result.rates:
        yield Text("Blind draws: too few to give a rule's rate. A larger budget draws more.")


def _is_said(warning: str, result: Result) -> bool:
    """Whether another line says as much. One reason stands for all the rules not judged."""
    _, _, last = warning.partition(" Last: ")
    why, at_top = warning.partition(". ")[2], result.incomplete or ""
    return (
        warning in reasons_not_judged(result)[1:]
        or (warning == result.incomplete and verdict_of(result) == "inconclusive")
        or (warning.startswith("Not tested: ") and not result.bugs and why in at_top)
        or (bool(last) and last in result.reason)
    )


def _states(result: Result) -> Iterator[Text]:
    bugs, states = _bugs_by_rule(result), rule_states(result)
    states |= dict.fromkeys(barely_tested(result), _BARELY)

    def named(rule: str) -> str:
        times = result.coverage.get(rule)
        facts = [counted(bugs[rule], "bug")] * (rule in bugs)
        if times and states[rule] not in ("broken", "not tested"):
            facts.append(f"provoked {counted(times, 'time')}")
        elif states[rule] == "held":
            facts.append("perhaps never provoked")
        unscored = result.rules.get(rule, {}).get("unscored", 0) - result.outcomes["error"]
        if unscored > 0 and states[rule] != "not judged" and rule not in result.untested:
            facts.append(f"{unscored:,} without a verdict")
        return f"{rule} ({', '.join(facts)})" if facts else rule

    for state, style in _STATE_STYLES.items():
        if rules := [rule for rule, its in states.items() if its == state]:
            more = f" and {len(rules) - _MOST_RULES:,} more" * (len(rules) > _MOST_RULES)
            style = "" if state == "held" and verdict_of(result) == "inconclusive" else style
            listed = shown(", ".join(map(named, rules[:_MOST_RULES])) + more)
            listed += ". Add seeds that call for them, or raise the budget." * (state == _BARELY)
            yield Text.assemble((f"{state.capitalize()}: ", style), listed)


def _bugs_by_rule(result: Result) -> Counter[str]:
    return Counter(rule for bug in result.bugs for rule in bug.rules)


def _study(name: str, study: Mapping[str, Any]) -> Text:
    return Text.assemble((shown(f"{name}: "), "bold"), shown(str(study.get("summary", ""))))


def _tables(result: Result) -> Iterator[RenderableType]:
    found = Counter(finding.rule for finding in result.findings if finding.counts)
    bugs = _bugs_by_rule(result)
    table = plain_table(
        "rule", "provoked", "passed", "failed", "n/a", "unscored", "findings", "bugs"
    )
    for rule, counts in result.rules.items():
        cells = (f"{count:,}" for count in (*counts.values(), found[rule], bugs[rule]))
        times = result.coverage.get(rule)
        provoked = "unknown" if times is None else f"{times:,}" if times else "not tested"
        style = "red" if bugs[rule] else "yellow" if times == 0 else None
        table.add_row(Text(shown(rule)), provoked, *cells, style=style)
    yield from (Text(), table)
    for name, study in result.studies.items():
        yield from (Text(), _study(name, study))
        if rows := study.get("rows"):
            table = plain_table(*rows[0], justify="left")
            for row in rows[:_MOST_ROWS]:
                table.add_row(*(clipped(_cell(row.get(key))) for key in rows[0]))
            yield table
            if more := len(rows[_MOST_ROWS:]):
                yield Text(f"… and {more:,} more rows in the report.", "dim")
    yield Text()


def plain_table(first: str, *others: str, justify: JustifyMethod = "right") -> Table:
    columns = (Column(Text(shown(heading)), justify=justify) for heading in others)
    named = Column(Text(shown(first)), overflow="fold")
    return Table(named, *columns, box=None, pad_edge=False, header_style="dim")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(_cell, value)) if len(value) == 2 else ", ".join(map(_cell, value))
    return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _verdict(result: Result) -> tuple[str, str]:
    verdict, said = verdict_of(result), headline(result)
    said = f"{said} {on_all_rules(result)}".strip() if result.change else said
    if flukes := sum(not finding.counts for finding in result.findings):
        said += f" {counted(flukes, 'other failure')} did not come again."
    if verdict == "findings":
        return said, "bold red"
    if verdict == "inconclusive":
        why = result.incomplete or "Too little got a verdict to say more."
        why = result.reason if result.stopped == "interrupted" else why
        return f"{said} {shown(why)}", "bold yellow"
    if not all(each.startswith(_ON_CAPS) for each in result.warnings):
        return f"{said} Other inputs may still fail. Mind the warnings below.", "bold yellow"
    style = "bold yellow" if barely_tested(result) else "bold green"
    return f"{said} Other inputs may still fail.", style
