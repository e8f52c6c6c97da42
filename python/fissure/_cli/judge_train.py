"""`fissure judge train`: tune a small local model into a judge."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path

from fissure._audit.pairs import is_pairwise, labelled_pairs
from fissure._cli.judge_options import assignment, labels_from
from fissure._cli.judge_tables import say
from fissure._judging.trained_folder import CARD
from fissure._train.examples import examples_from
from fissure._train.options import Settings, flag
from fissure._train.training import train
from fissure._types.errors import InputError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", nargs="+", type=Path, metavar="LABELS", help="CSV, xlsx or JSON Lines files")
    add("--model", required=True, help="the chat model to tune: a Hugging Face name or a folder")
    add("--out", required=True, type=Path, metavar="FOLDER", help="where the judge goes")
    add("--resume", action="store_true", help="go on from the last checkpoint in FOLDER")
    add("--text", default="", help="the rule in words, if the rows have no `rule_text` column")
    add("--reasons", metavar="NAME", help="a column that says why each label was given")

    add = parser.add_argument_group("reading the labels, as in `fissure judge audit`").add_argument
    add("--run", type=Path, help="the run that `fissure judge label` took the rows from")
    add("--rule", default="", help="keep to the rule with this id")
    add("--column", action="append", default=[], type=assignment, metavar="PART=NAME",
        help="the column that plays a part")  # fmt: skip
    add("--failure", metavar="VALUE", help="the label that means a failure, if not `fail` or 0")
    add("--join", type=Path, metavar="FILE", help="a table with more columns for each id")
    add("--where", action="append", default=[], metavar="NAME=VALUE", help="keep rows (or !=)")
    parser.set_defaults(by=[])

    add = parser.add_argument_group("training").add_argument
    for each in fields(Settings):
        meaning = f"{each.metadata['help']} ({each.default})"
        add(
            flag(each.name),
            type=type(each.default),
            default=each.default,
            metavar="N",
            help=meaning,
        )


def main(args: Namespace) -> int:
    settings = Settings(**{each.name: getattr(args, each.name) for each in fields(Settings)})
    with labels_from(args) as labels:
        every = labels.cells()
        table = [cells for cells in every if cells.word("split") != "test"]
        if not table:
            raise InputError(f"{args.labels[0]}: every row is in the test split, kept for audits.")
        if held_out := len(every) - len(table):
            say(f"{held_out} rows of the test split are left out, for the audit.")
        rows = (
            labelled_pairs(table, rule=labels.rule)
            if is_pairwise(table)
            else labels.rows(table, to_judge=True)
        )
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
