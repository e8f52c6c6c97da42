"""`fissure judge calibrate`: fit thresholds and weights to labels."""

from __future__ import annotations

import asyncio
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fissure._audit.auditing import calibrate
from fissure._audit.measures import as_json
from fissure._cli.judge_options import add_label_options, labels_from
from fissure._cli.judge_tables import say, show_audit, show_cost
from fissure._cli.terminal import json_only
from fissure._config import load_config


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, required=True, help="the config whose judges to calibrate")
    add("--out", type=Path, help="the file to write or update (calibration.json, by the config)")
    add_label_options(parser)


def main(args: Namespace) -> int:
    out = args.out or args.config.with_name("calibration.json")
    with json_only(args.json) as emit, labels_from(args) as labels:
        rules = load_config(args.config).rules(calibrated=False)
        figures = asyncio.run(calibrate(labels, rules, out, calls=args.calls))
        emit(as_json(figures))
    if args.json:
        return 0
    for each in figures["rules"]:
        show_audit(each)
    say("\nRanges are 95% intervals, on rows that the fit did not see.")
    show_cost("Judging", figures["cost"])
    if figures["dropped"]:
        say(
            f"Dropped, as changed and without new labels: {', '.join(figures['dropped'])}.",
            "yellow",
        )
    say(f"Saved {out}. Runs use it once {args.config} has the line:")
    say(f"  calibration: {os.path.relpath(out, args.config.parent)}", "bold")
    return 0
