"""Reading what `--baseline` names: a run file, or the `--json` output of a replay or a run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from fissure._files.structured import read_json
from fissure._run.runfile import RunFile
from fissure._suites.suitefile import is_run_file
from fissure._types.errors import InputError
from fissure._types.findings import Reproduced

# By case id, and then by rule.
Baseline = Mapping[str, Mapping[str, Reproduced]]


def read_baseline(path: Path) -> Baseline:
    """A search has no counts for cases that passed, so it is the baseline of its findings alone."""
    if is_run_file(path):
        with RunFile.open(path) as run:
            summary = run.result().summary()
    else:
        summary = read_json(path)
    try:
        if replayed := summary["studies"].get("replay"):
            return {
                case["id"]: {rule: _tally(*counts) for rule, counts in case["rules"].items()}
                for case in replayed["cases"]
            }
        return {
            # One that the budget left unchecked has still failed once.
            f["id"]: {f["rule"]: _tally(**f["reproduced"]) if f["reproduced"]["tried"] else _ONCE}
            for f in summary["findings"]
        }
    except (TypeError, KeyError, AttributeError, ValueError):
        raise InputError(
            f"{path} is not a baseline. Make one with  fissure replay CONFIG SUITE --out {path}"
        ) from None


_ONCE = Reproduced(1, 1)


def _tally(failed: int, tried: int) -> Reproduced:
    if not (isinstance(failed, int) and isinstance(tried, int) and 0 <= failed <= tried):
        raise ValueError
    return Reproduced(failed, tried)
