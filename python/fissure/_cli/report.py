"""`fissure report`."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from fissure._audit.trust import judge_trust
from fissure._cli.terminal import console
from fissure._files.writing import write_file
from fissure._reports.contents import read_report
from fissure._reports.formats import FORMATS, format_for, render
from fissure._reports.wording import shown
from fissure._run.runfile import RunFile
from fissure._suites.suitefile import is_run_file
from fissure._types.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN")
    add("--format", choices=FORMATS, help="by default from FILE's suffix, or md with no FILE")
    add("--out", type=Path, metavar="FILE", help="in place of standard output")
    add("--by", action="append", default=[], metavar="FIELD", help="slice by this seed field")


def main(args: argparse.Namespace) -> int:
    out = None if args.out == Path("-") else args.out
    if out and is_run_file(out):
        raise InputError(f"{out} is a run file. Choose another name for the report.")
    name = args.format or format_for(out)
    with RunFile.open(args.run) as run:
        judges = {rule: trust.figures() for rule, trust in judge_trust(run).items()}
        report = read_report(run, judges, args.by)
    # Without the mark, Excel assumes a code page.
    data = render(report, name).encode("utf-8-sig" if out and name == "csv" else "utf-8")
    if out is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
        return 0
    write_file(out, data)
    console(stderr=True).print(shown(f"Wrote {out}. {report.headline}"), soft_wrap=True)
    return 0
