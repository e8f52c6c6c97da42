"""How far a run's customers got, in words."""

from __future__ import annotations

from fissure._types.languages.questions import FACT, WANTS
from fissure._types.results import Result

_ENDS = {
    "finished": "finished",
    "cut_short": "cut short by `max_turns`",
    "stuck": "stuck at a question",
}
_HEADINGS = {"tools": "Tools reached", "states": "States reached", "departures": "Departures"}


def journey_lines(result: Result) -> dict[str, str]:
    """By heading. Each figure counts conversations, and the commonest is first."""
    if not (ends := result.journey.get("conversations")):
        return {}
    told = (f"{ends[end]:,} {words}" for end, words in _ENDS.items() if ends.get(end))
    lines = {"Conversations": ", ".join(told)}
    for group, heading in _HEADINGS.items():
        counts = sorted(result.journey.get(group, {}).items(), key=lambda n: (-n[1], n[0]))
        reached = (f"{_state(name)} {n:,}" for name, n in counts if n)
        never = ", ".join(name for name, count in counts if not count)
        lines[heading] = (", ".join(reached) or "none") + f"; never {never}" * bool(never)
    return lines


def _state(name: str) -> str:
    return "asks what is wanted" if name == FACT + WANTS else name.replace(FACT, "asks for ")
