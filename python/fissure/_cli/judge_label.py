"""`fissure judge label`: a spreadsheet of the rows that are most worth a person's time."""

from __future__ import annotations

import json
import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from fissure._audit.sheet import SHEET_COLUMNS, questions
from fissure._cli.judge_options import count
from fissure._cli.judge_tables import say
from fissure._files.tables import read_table, write_table
from fissure._run.runfile import RunFile
from fissure._types.errors import InputError, suggest


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run file")
    add("--out", type=Path, default=Path("labels.xlsx"), help="a new .xlsx or .csv (labels.xlsx)")
    add("--rows", type=count, default=90, metavar="N", help="how many rows to ask about (90)")
    add("--rule", action="append", default=[], help="keep to this rule")
    add("--skip", action="append", default=[], type=Path, help="leave out this sheet's rows")
    add("--json", action="store_true", help="print what was written as one JSON object")


def main(args: Namespace) -> int:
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
            if name not in rules:
                raise InputError(f"{args.run}: no judged rule `{name}`. {suggest(name, rules)}")
        chosen = [rules[name] for name in dict.fromkeys(args.rule or rules)]
        asked = questions(run, chosen, args.rows, skip)
    if not asked:
        raise InputError(f"{args.run}: there are no rows left to ask about.")
    rows = [question.cells() for question in asked]
    context = [c for c in ("documents", "tool_calls", "history") if any(c in row for row in rows)]
    write_table(args.out, rows, columns=[*SHEET_COLUMNS, *context])
    picked = Counter(question.picked for question in asked)
    if args.json:
        written = {"version": 1, "path": str(args.out), "rows": len(asked), "picked": picked}
        print(json.dumps(written))
        return 0
    kinds = ", ".join(f"{number} {kind}" for kind, number in picked.items())
    files = shlex.join([*map(str, [*args.skip, args.out]), "--run", str(args.run)])
    say(f"Wrote {len(asked)} rows to {args.out} ({kinds}).")
    say("Put pass, fail or n/a under `label`, from the top, and stop when you like. Then:")
    say(f"  fissure judge audit {files}", "bold")
    say(f"  fissure judge calibrate {files} --config CONFIG", "bold")
    return 0
