"""`fissure judge`: measure a judge against your labels, and improve it."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from fissure._cli import judge_audit, judge_calibrate, judge_label, judge_train

_COMMANDS = {
    "audit": (judge_audit, "measure a judge's agreement with labels"),
    "label": (judge_label, "write a spreadsheet of a run's most informative rows, to label"),
    "calibrate": (judge_calibrate, "fit thresholds and weights to labels"),
    "train": (judge_train, "train a small local judge"),
}


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="judge_command", required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        module.configure(commands.add_parser(name, help=summary, description=summary))


def main(args: Namespace) -> int:
    return int(_COMMANDS[args.judge_command][0].main(args))
