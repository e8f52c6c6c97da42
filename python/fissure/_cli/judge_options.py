"""The options that say where labels are and how to read them."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fissure._audit.auditing import Labels
from fissure._audit.columns import PARTS, Columns
from fissure._run.runfile import RunFile


def add_label_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", nargs="+", type=Path, metavar="LABELS", help="CSV, xlsx or JSON Lines files")
    add("--run", type=Path, help="the run that `fissure judge label` took the rows from")
    add("--rule", default="", help="keep to this rule; rows that name none are about it")
    add(
        "--column",
        action="append",
        default=[],
        type=assignment,
        metavar="PART=NAME",
        help=f"the column that plays a part: {', '.join(PARTS)}",
    )
    add("--failure", metavar="VALUE", help="the label that means a failure, if not `fail` or 0")
    add("--join", type=Path, metavar="FILE", help="a table with more columns for each id")
    add("--where", action="append", default=[], metavar="NAME=VALUE", help="keep rows (or !=)")
    add("--by", action="append", default=[], metavar="NAME", help="also measure each slice")
    add("--calls", type=count, metavar="N", help="the most calls to make to the judges' models")
    add("--json", action="store_true", help="print every figure as one JSON object")


@contextmanager
def labels_from(args: Namespace, threshold: float = 0.5) -> Iterator[Labels]:
    columns = Columns(dict(args.column), args.by, args.where, args.join, args.failure)
    with ExitStack() as stack:
        run = args.run and stack.enter_context(RunFile.open(args.run))
        yield Labels(args.labels, columns, args.rule, run, threshold)


def assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name.strip() and value.strip()):
        raise ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"write a whole number, 0 or more, not {text!r}")
    return int(text)
