"""`fissure judge`: measure a judge against your labels, and improve it."""

from __future__ import annotations

import asyncio
import json
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any

from fissure._cli.audit.auditing import Judging, audit
from fissure._cli.audit.calibrating import calibrate
from fissure._cli.audit.labels import PARTS, Labels
from fissure._cli.audit.measures import as_json
from fissure._cli.audit.pairs import is_pairwise, labelled_pairs
from fissure._cli.audit.sheet import SHEET_COLUMNS, rows_to_label
from fissure._cli.audit.tables import show_audit, show_cost, show_rates
from fissure._cli.options import whole_number
from fissure._cli.terminal import json_only, say
from fissure._cli.training.examples import examples_from
from fissure._cli.training.options import Settings, flag
from fissure._cli.training.training import train
from fissure._config.load import load_config, trials_of
from fissure._files.tables import read_table, write_table
from fissure._pretrained.trained import CARD
from fissure._reports.wording import for_shell, shown
from fissure._run.dismissals import dismissals_of
from fissure._run.runfile import RunFile
from fissure._types.errors import InputError, require_known

# An option that may be given several times.
_REPEATED: dict[str, Any] = {"action": "append", "default": []}


def _add_reading_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", nargs="+", type=Path, metavar="LABELS", help="CSV, xlsx or JSON Lines files")
    add("--run", type=Path, help="the run that `fissure judge label` took the rows from")
    add("--rule", default="", help="keep to this rule; rows that name none are about it")
    parts = f"the column that plays a part: {', '.join(PARTS)}"
    add("--column", **_REPEATED, type=_assignment, metavar="PART=NAME", help=parts)
    add("--failure", metavar="VALUE", help="the label that means a failure, if not `fail` or 0")
    add("--join", type=Path, metavar="FILE", help="a table with more columns for each id")
    add("--where", **_REPEATED, metavar="NAME=VALUE", help="keep rows (or !=)")


def _add_label_options(parser: ArgumentParser) -> None:
    _add_reading_options(parser)
    add = parser.add_argument
    add("--by", **_REPEATED, metavar="NAME", help="also measure each slice")
    calls = "the most calls to make to the judges' models"
    add("--calls", type=whole_number, metavar="N", help=calls)
    add("--json", action="store_true", help="print every figure as one JSON object")


@contextmanager
def _labels_from(args: Namespace, threshold: float = 0.5) -> Iterator[Labels]:
    columns = dict(args.column), args.by, args.where, args.join, args.failure
    with RunFile.open(args.run) if args.run else nullcontext() as run:
        yield Labels(args.labels, *columns, args.rule, run, threshold)


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name.strip() and value.strip()):
        raise ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _configure_audit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, help="ask this config's judges, in place of recorded verdicts")
    _add_label_options(parser)
    add("--threshold", type=float, default=0.5, help="a recorded score fails below this (0.5)")
    flips = "with --config, the rows a rule to judge up to 4 more times, to count flips (20)"
    add("--flips", type=whole_number, default=20, metavar="N", help=flips)
    reword = "the same rule in other words, for the flips under wording"
    add("--reword", **_REPEATED, type=_assignment, metavar="RULE=TEXT", help=reword)


def _audit(args: Namespace) -> int:
    if not 0 <= args.threshold <= 1:
        raise InputError("--threshold runs from 0 to 1.")
    with json_only(args.json) as emit, _labels_from(args, args.threshold) as labels:
        rules = args.config and load_config(args.config).rules()
        judging, trials = Judging(args.calls), trials_of(args.config)
        figures = asyncio.run(audit(labels, rules, judging, args.flips, dict(args.reword), trials))
        emit(as_json(figures))
    if not args.json:
        for each in figures["rules"]:
            show_audit(each)
        if figures.get("run"):
            show_rates(figures["run"])
        say("\nRanges are 95% intervals. Sensitivity is the share of labelled failures caught.")
        for key, title in (("trial_cost", "Trials"), ("cost", "Judging"), ("flip_cost", "Flips")):
            if key in figures:
                show_cost(title, figures[key])
        for rule, why in figures.get("not_judged", {}).items():
            say(shown(f"rule `{rule}` is not judged. {why}", 1000), "yellow")
        if figures["stopped"]:
            say(f"The audit is incomplete: {figures['stopped']}", "red")
    measured = any("orders" in each or each["rows"] > each["unscored"] for each in figures["rules"])
    return 0 if measured and not (figures["stopped"] or figures.get("not_judged")) else 3


def _configure_label(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run file")
    add("--out", type=Path, default=Path("labels.xlsx"), help="a new .xlsx or .csv (labels.xlsx)")
    rows = "how many rows to ask about (90)"
    add("--rows", type=whole_number, default=90, metavar="N", help=rows)
    add("--rule", **_REPEATED, help="keep to this rule")
    add("--skip", **_REPEATED, type=Path, help="leave out this sheet's rows")
    add("--json", action="store_true", help="print what was written as one JSON object")


def _label(args: Namespace) -> int:
    if args.out.exists():
        raise InputError(
            f"{args.out} exists, and may hold labels. For more rows, choose another --out "
            f"and add  --skip {args.out}"
        )
    earlier = (row for path in args.skip for row in read_table(path, required=["id", "rule"]))
    skip = {(str(row["id"]).strip(), str(row["rule"]).strip()) for row in earlier}
    with RunFile.open(args.run) as run:
        rules = {rule.id: rule for rule in run.rules() if rule.judged}
        if not rules:
            raise InputError(f"{args.run}: none of its rules has a judge, so none needs labels.")
        for name in args.rule:
            require_known(f"{args.run}: no judged rule", name, rules)
        chosen = [rules[name] for name in dict.fromkeys(args.rule or rules)]
        rows = rows_to_label(run, chosen, args.rows, skip)
    if not rows:
        raise InputError(f"{args.run}: there are no rows left to ask about.")
    context = [c for c in ("documents", "tool_calls", "history") if any(c in row for row in rows)]
    write_table(args.out, rows, columns=[*SHEET_COLUMNS, *context])
    picked = Counter(row["picked"] for row in rows)
    if args.json:
        written = {"version": 1, "path": str(args.out), "rows": len(rows), "picked": picked}
        print(json.dumps(written))
        return 0
    kinds = ", ".join(f"{number} {kind}" for kind, number in picked.items())
    files = for_shell(*args.skip, args.out, "--run", args.run)
    say(f"Wrote {len(rows)} rows to {args.out} ({kinds}).")
    say("Put pass, fail or n/a under `label`, from the top, and stop when you like. Then:")
    say(f"  fissure judge audit {files}", "bold")
    say(f"  fissure judge calibrate {files} --config CONFIG", "bold")
    return 0


def _configure_calibrate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, required=True, help="the config whose judges to calibrate")
    add("--out", type=Path, help="the file to write or update (calibration.json, by the config)")
    _add_label_options(parser)


def _calibrate(args: Namespace) -> int:
    out = args.out or args.config.with_name("calibration.json")
    with json_only(args.json) as emit, _labels_from(args) as labels:
        rules = load_config(args.config).rules(calibrated=False)
        dismissed = dismissals_of(args.config)
        figures = asyncio.run(calibrate(labels, rules, out, args.calls, dismissed))
        emit(as_json(figures))
    if args.json:
        return 0
    for each in figures["rules"]:
        show_audit(each)
    say("\nRanges are 95% intervals, on rows that the fit did not see.")
    show_cost("Judging", figures["cost"])
    if dropped := ", ".join(figures["dropped"]):
        say(f"Dropped, as changed and without new labels: {dropped}.", "yellow")
    say(f"Saved {out}. Runs use it once {args.config} has the line:")
    say(f"  calibration: {os.path.relpath(out, args.config.parent)}", "bold")
    return 0


def _configure_train(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="the chat model to tune: a Hugging Face name or a folder")
    add("--out", required=True, type=Path, metavar="FOLDER", help="where the judge goes")
    add("--resume", action="store_true", help="go on from the last checkpoint in FOLDER")
    add("--text", default="", help="the rule in words, if the rows have no `rule_text` column")
    add("--reasons", metavar="NAME", help="a column that says why each label was given")

    _add_reading_options(parser)
    parser.set_defaults(by=[])

    add = parser.add_argument_group("training").add_argument
    for each in fields(Settings):
        default, meaning = each.default, f"{each.metadata['help']} ({each.default})"
        add(flag(each.name), type=type(default), default=default, metavar="N", help=meaning)


def _train(args: Namespace) -> int:
    settings = Settings(**{each.name: getattr(args, each.name) for each in fields(Settings)})
    with _labels_from(args) as labels:
        every = labels.cells()
        table = [cells for cells in every if cells.word("split") != "test"]
        if not table:
            raise InputError(f"{args.labels[0]}: every row is in the test split, kept for audits.")
        if held_out := len(every) - len(table):
            say(f"{held_out} rows of the test split are left out, for the audit.")
        rows = labelled_pairs(table) if is_pairwise(table) else labels.rows(table, to_judge=True)
        examples = examples_from(rows, table, text=args.text, reasons=args.reasons)
    try:
        train(examples, args.model, args.out, settings, resume=args.resume, say=say)
    except KeyboardInterrupt:
        if (args.out / CARD).exists():
            say("To go on from the last checkpoint, give the same command with --resume.")
        raise
    say(f"\nThe judge is in {args.out}. Put it in your config:")
    say(f"  judges: {{default: {{type: trained, path: {json.dumps(str(args.out))}}}}}")
    say("Then measure it on rows that it has not seen, with `fissure judge audit --config`.")
    return 0


_COMMANDS = {
    "audit": (_configure_audit, _audit, "measure a judge's agreement with labels"),
    "label": (
        _configure_label,
        _label,
        "write a spreadsheet of a run's most informative rows, to label",
    ),
    "calibrate": (_configure_calibrate, _calibrate, "fit thresholds and weights to labels"),
    "train": (_configure_train, _train, "train a small local judge"),
}


def configure_judge(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="judge_command", required=True, metavar="COMMAND")
    for name, (configure_one, _, summary) in _COMMANDS.items():
        configure_one(commands.add_parser(name, help=summary, description=summary))


def judge_command(args: Namespace) -> int:
    return _COMMANDS[args.judge_command][1](args)
