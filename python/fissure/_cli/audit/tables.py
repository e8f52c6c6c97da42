"""An audit's figures as tables in the terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from fissure._cli.audit.measures import Figures
from fissure._cli.terminal import console, say, warn
from fissure._reports.wording import money, shown
from fissure._stats.intervals import Estimate
from fissure._types.errors import cut_short

_MEASURES = {
    "balanced_accuracy": "balanced accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "kappa": "Cohen's kappa",
    "auroc": "AUROC",
    "accuracy": "accuracy",
}
_PAIR_MEASURES = {
    "accuracy": "accuracy, mean of the orders",
    "same_winner": "same winner in both orders",
    "first_position": "first shown wins, where it flips",
    "auroc": "AUROC",
}
_DISAGREEMENTS_SHOWN = 5


def show_audit(figures: Figures) -> None:
    """One rule and judge: its measures, and then whatever else `figures` holds."""
    name = " · ".join(filter(None, (figures["rule"], figures["judge"]))) or "judge"
    pairwise = "orders" in figures
    if not pairwise and figures["confusion"]["cleared"] == figures["rows"]:
        say(f"\n{name}: no failure in {figures['rows']} rows, by the labels or the judge.", "bold")
        say(f"Specificity {_cell(figures['specificity'])}. Sensitivity needs labelled failures.")
        warn(figures["warnings"][-1:] if "fit" in figures else ())
        return
    held_out = {"test": ", the test split", "cross_validation": ", each held out in turn"}
    rows = f"{figures['rows']} labelled {'pairs' if pairwise else 'rows'}"
    say(f"\n{name}: {rows}{held_out.get(figures.get('held_out', ''), '')}", "bold")
    if pairwise:
        _show_pairs(figures)
    else:
        _show_rows(figures)
    if flips := figures.get("flips"):
        _table(
            ("flips under", "rows", "share"),
            ((name, f"{f['flipped']} of {f['tried']}", f["rate"]) for name, f in flips.items()),
        )
    _show_disagreements(figures["disagreements"])
    warn(figures["warnings"])


def _show_rows(figures: Figures) -> None:
    cells = figures["confusion"]
    _table(
        ("", "judge fails it", "judge passes it"),
        (
            ("labelled fail", cells["caught"], cells["missed"]),
            ("labelled pass", cells["false_alarms"], cells["cleared"]),
        ),
    )
    fitted = (fit := figures.get("fit", {})).get("threshold") is not None
    before = figures["uncalibrated"] if fitted else None
    judges = {"calibrated": figures, "before": before} if before else {"judge": figures}
    _measures(judges)
    if others := [*([{"name": "before", **before}] if before else []), *figures["baselines"]]:
        _table(
            ("compared with", "balanced accuracy", "AUROC", "judge's lead"),
            ((_name(b), b["balanced_accuracy"], b["auroc"], b["gain"]) for b in others),
        )
    _slices(figures, {key: _MEASURES[key] for key in ("sensitivity", "specificity", "kappa")})
    if fitted:
        weights = ", ".join(f"{name} {weight:+.2f}" for name, weight in fit["weights"].items())
        weighted = f" Weights: {weights}; bias {fit['bias']:+.2f}." if weights else ""
        say(f"Fitted threshold: {fit['threshold']:.3g}.{weighted}")


def _show_pairs(figures: Figures) -> None:
    _table(("", "judge"), ((title, figures[key]) for key, title in _PAIR_MEASURES.items()))
    _measures({f"{order} order": each for order, each in figures["orders"].items()})
    _table(
        ("compared with", "accuracy", "AUROC", "judge's lead"),
        ((_name(b), b["accuracy"], b["auroc"], b["gain"]) for b in figures["baselines"]),
    )
    _slices(figures, {"accuracy": "accuracy", "same_winner": "same winner", "auroc": "AUROC"})


def _measures(judges: dict[str, Figures]) -> None:
    rows = ((title, *(each[key] for each in judges.values())) for key, title in _MEASURES.items())
    _table(("", *judges), rows)


def _slices(figures: Figures, measures: dict[str, str]) -> None:
    for column in dict.fromkeys(each["column"] for each in figures["slices"]):
        _table(
            (column, "rows", *measures.values()),
            (
                (each["value"] or "(empty)", each["rows"], *(each[key] for key in measures))
                for each in figures["slices"]
                if each["column"] == column
            ),
        )


def _show_disagreements(disagreements: Sequence[Figures]) -> None:
    if not disagreements:
        return
    worst = disagreements[:_DISAGREEMENTS_SHOWN]
    more = f", the worst {len(worst)} here (--json has all)" if disagreements[len(worst) :] else ""
    say(f"Disagreements: {len(disagreements)}{more}")
    for each in worst:
        said = each.get("verdict") or " then ".join(
            {None: "nothing", 0: "tie"}.get(winner, str(winner)) for winner in each["winners"]
        )
        say(f"  {each['id']}: labelled {each['label']}, judged {said}")
        for key in ("input", "reply", "reason"):
            if text := " ".join(each.get(key, "").split()):
                say(f"    {key}: {cut_short(text, 160)}", "dim")


def show_cost(title: str, cost: Figures) -> None:
    tokens = "unknown" if cost["tokens"] is None else f"{cost['tokens']:,}"
    dollars = "unknown" if cost["dollars"] is None else money(cost["dollars"])
    paid = f", tokens {tokens}, cost {dollars}" if cost["calls"] else ""
    say(
        f"{title}: {cost['rows']} rows in {cost['seconds']:g} s, {cost['calls']} model calls{paid}."
    )


def show_rates(rules: Sequence[Figures]) -> None:
    """What the labels say about the run that they came from."""
    say("\nThe run, in the light of these labels", "bold")
    _table(
        ("rule", "judged failure rate", "corrected", "findings that are real"),
        ((r["rule"], r["judged_rate"], r["corrected_rate"], r["precision"]) for r in rules),
    )


def _name(baseline: Figures) -> str:
    return str(baseline["name"]).replace("_", " ")


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for title in header:
        table.add_column(_cell(title), overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    console().print(table)
    console().print()


def _cell(value: object) -> Text:
    if isinstance(value, Estimate):
        return Text(f"{value.value:.3f} [{value.low:.2f}, {value.high:.2f}]")
    return Text("-" if value is None else shown(str(value)))
