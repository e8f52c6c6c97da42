"""The closing summary of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from fissure._reports.example import clipped, example
from fissure._reports.wording import (
    FEWEST_FOR_A_RATE,
    barely_tested,
    beside_rates,
    by_status,
    clock,
    counted,
    facts_of_bug,
    for_shell,
    headline,
    provoked,
    reasons_not_judged,
    rule_states,
    shown,
    verdict_of,
)
from fissure._stats.intervals import wilson
from fissure._types.findings import Bug, Result

# What a cap covered is a plain fact, though it is stored as a warning.
_ON_CAPS = "The cap on"
_BARELY = "held, but barely tested"
_STATE_STYLES = {
    "broken": "red",
    **dict.fromkeys(("not judged", "not tested", _BARELY), "yellow"),
    "held": "green",
}
_OTHERS = (("judge", "judges"), ("operator", "other models"))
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
    ending = [*_ending(result, verbose, earlier)]
    if verbose:
        top, room = len(result.bugs) if top is None else top, len(result.bugs)
    else:
        screen = min(max(console.height, _SMALLEST_SCREEN), _LARGEST_SCREEN)
        room = screen - _height(console, Text(verdict), *ending) - 1
    console.print(verdict, style=style, soft_wrap=True)
    _print_bugs(console, result.bugs, top, room)
    if verbose:
        console.print()
        console.print(_rule_table(result))
        for name, study in result.studies.items():
            _print_study(console, name, study)
    for line in ending:
        console.print(line, soft_wrap=True)


def _height(console: Console, *parts: RenderableType) -> int:
    return sum(len(console.render_lines(part, pad=False)) or 1 for part in parts)


def _print_bugs(console: Console, bugs: Sequence[Bug], top: int | None, room: int) -> None:
    """Examples first, and then titles, in `room` lines. With `top`, the examples take no room."""
    done = 0
    for bug in bugs[:top]:
        parts = _bug(console, done + 1, bug)
        if top is None:
            height = _height(console, *parts)
            if done and height > room - min(len(bugs) - done - 1, _FEWEST_TITLES):
                break
            room -= height
        _print(console, parts)
        done += 1
    if done == len(bugs):
        return
    console.print()
    for bug in bugs[done : done + max(room - 2, 0) * (top != 0)]:
        done += 1
        title = Text(f"{done}. {shown(bug.title)}", "bold")
        facts = [*[shown(bug.rule)] * (f"`{bug.rule}`" not in bug.title), bug.status, bug.id]
        beside = f"  ({', '.join(facts)})"
        title.truncate(max(console.width - len(beside) - 1, 20), overflow="ellipsis")
        console.print(Text.assemble(title, (beside, "dim")), no_wrap=True)
    more = f"… and {len(bugs) - done:,} more. " * (done < len(bugs))
    console.print(f"{more}The report has every example, as does a run with --verbose.", style="dim")


def _print(console: Console, parts: Iterable[RenderableType]) -> None:
    for part in parts:
        console.print(part)


def _ending(result: Result, verbose: bool, earlier: Path | None) -> Iterator[Text]:
    yield Text()
    yield from _states(result)
    for name, study in () if verbose else result.studies.items():
        yield Text.assemble((shown(f"{name}: "), "bold"), shown(str(study.get("summary", ""))))
    warnings = [each for each in result.warnings if verbose or not _is_said(each, result)]
    on_caps = [each for each in warnings if each.startswith(_ON_CAPS)]
    warnings = [each for each in warnings if each not in on_caps]
    most = None if verbose else _MOST_WARNINGS
    yield from (Text(f"Warning: {shown(each)}", "yellow") for each in warnings[:most])
    if more := len(warnings[most:] if most else ()):
        yield Text(f"… and {counted(more, 'more warning')}, in the report.", "yellow")
    yield from (Text(shown(each)) for each in on_caps)
    if verbose:
        yield from map(Text, _counts(result))
    if result.stopped == "endpoint":
        yield from (Text(shown(f"Stopped: {result.reason}"), "red"), Text(_cost(result)))
    else:
        yield Text(shown(f"{_cost(result)} {result.reason}"))
    path, outcomes = result.path and shown(for_shell(result.path)), result.outcomes
    if result.exit_status == 3 and not (outcomes["pass"] + outcomes["fail"] or result.not_judged):
        yield Text("Mend that, and test the set-up with:  fissure check")
    elif path and result.stopped not in ("interrupted", "endpoint"):
        compare = earlier and f"diff {shown(for_shell(earlier))} {path}"
        yield Text(f"Next:  fissure {compare or f'report {path} --out report.html'}")
    if path and result.stopped in ("interrupted", "endpoint"):
        yield Text(f"Everything is saved. Go on with:  fissure resume {path}")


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
    bugs, states = Counter(bug.rule for bug in result.bugs), rule_states(result)
    states |= dict.fromkeys(barely_tested(result), _BARELY)

    def named(rule: str) -> str:
        times = result.coverage.get(rule)
        facts = [counted(bugs[rule], "bug")] * (rule in bugs)
        if times and states[rule] != "not tested":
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


def _bug(console: Console, number: int, bug: Bug) -> list[RenderableType]:
    title = Text.assemble((f"{number}. {shown(bug.title)}", "bold"), (f"  (id {bug.id})", "dim"))
    return [
        Text(),
        title,
        Text(shown(f"   {facts_of_bug(bug)}"), "dim"),
        example(console, bug.example),
    ]


def _rule_table(result: Result) -> Table:
    found = Counter(finding.rule for finding in result.findings if finding.counts)
    bugs = Counter(bug.rule for bug in result.bugs)
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("rule", overflow="fold")
    for heading in ("provoked", "passed", "failed", "n/a", "unscored", "findings", "bugs"):
        table.add_column(heading, justify="right")
    for rule, counts in result.rules.items():
        cells = (f"{count:,}" for count in (*counts.values(), found[rule], bugs[rule]))
        times = result.coverage.get(rule)
        style = "red" if found[rule] else "yellow" if times == 0 else None
        table.add_row(Text(shown(rule)), provoked(times), *cells, style=style)
    return table


def _print_study(console: Console, name: str, study: Mapping[str, Any]) -> None:
    console.print()
    console.print(Text.assemble((shown(f"{name}: "), "bold"), shown(str(study.get("summary", "")))))
    if rows := study.get("rows"):
        table = Table(box=None, pad_edge=False, header_style="dim")
        for key in rows[0]:
            table.add_column(Text(shown(key)))
        for row in rows[:_MOST_ROWS]:
            table.add_row(*(clipped(_cell(row.get(key))) for key in rows[0]))
        console.print(table)
        if len(rows) > _MOST_ROWS:
            console.print(f"… and {len(rows) - _MOST_ROWS:,} more rows in the report.", style="dim")


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(_cell, value)) if len(value) == 2 else ", ".join(map(_cell, value))
    return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _cost(result: Result) -> str:
    calls = [f"{counted(result.calls.get('target', 0), 'call')} to the app"]
    calls += (f"{n:,} to {whom}" for role, whom in _OTHERS if (n := result.calls.get(role)))
    dollars = "" if result.dollars is None else f", ${result.dollars:.4g}"
    return f"Cost: {' and '.join(calls)}{dollars}, in {clock(result.seconds)}."


def _counts(result: Result) -> Iterator[str]:
    outcomes = ", ".join(f"{count:,} {name}" for name, count in result.outcomes.items())
    seeds = counted(result.seeds, "seed")
    yield f"{counted(result.evaluations, 'evaluation')} of {seeds}: {outcomes}."
    if (tried := result.unguided.tried) >= FEWEST_FOR_A_RATE:
        low, high = wilson(result.unguided.failed, tried)
        yield (
            f"Of {tried:,} ordinary variants drawn blind, {result.unguided.failed:,} failed "
            f"(95% interval {low:.0%} to {high:.0%}).{beside_rates(result)}"
        )
    elif tried:
        yield "Too few variants were drawn blind to give a rate."


def _verdict(result: Result) -> tuple[str, str]:
    verdict, said = verdict_of(result), headline(result)
    if result.bugs:
        said = said.replace(", from", f" ({by_status(result.bugs)}), from", 1)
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
