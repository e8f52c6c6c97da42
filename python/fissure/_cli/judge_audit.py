"""`fissure judge audit`: how well a judge agrees with labels."""

from __future__ import annotations

import asyncio
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fissure._audit.auditing import audit
from fissure._audit.measures import as_json
from fissure._cli.judge_options import add_label_options, assignment, count, labels_from
from fissure._cli.judge_tables import say, show_audit, show_cost, show_rates
from fissure._cli.terminal import json_only
from fissure._config import load_config
from fissure._types.errors import InputError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", type=Path, help="ask this config's judges, in place of recorded verdicts")
    add_label_options(parser)
    add("--threshold", type=float, default=0.5, help="a recorded score fails below this (0.5)")
    add(
        "--flips",
        type=count,
        default=20,
        metavar="N",
        help="with --config, the rows a rule to judge up to 4 more times, to count flips (20)",
    )
    add(
        "--reword",
        action="append",
        default=[],
        type=assignment,
        metavar="RULE=TEXT",
        help="the same rule in other words, for the flips under wording",
    )


def main(args: Namespace) -> int:
    if not 0 <= args.threshold <= 1:
        raise InputError("--threshold runs from 0 to 1.")
    with json_only(args.json) as emit, labels_from(args, args.threshold) as labels:
        rules = args.config and load_config(args.config).rules()
        figures = asyncio.run(
            audit(labels, rules, calls=args.calls, flip_rows=args.flips, wordings=dict(args.reword))
        )
        emit(as_json(figures))
    if not args.json:
        for each in figures["rules"]:
            show_audit(each)
        if figures.get("run"):
            show_rates(figures["run"])
        say("\nRanges are 95% intervals. Sensitivity is the share of labelled failures caught.")
        for key, title in (("cost", "Judging"), ("flip_cost", "Flips")):
            if key in figures:
                show_cost(title, figures[key])
        if figures["stopped"]:
            say(f"The audit is incomplete: {figures['stopped']}", "red")
    measured = any("orders" in each or each["rows"] > each["unscored"] for each in figures["rules"])
    return 0 if measured and not figures["stopped"] else 3
