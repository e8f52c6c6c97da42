"""Regression cases as a DeepEval dataset. Writing one does not need DeepEval."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from fissure._files.writing import write_file
from fissure._types.errors import InputError, suggest
from fissure._types.records import plain


def export_goldens(source: str | Path, out: str | Path, *, seed_field: str | None = None) -> int:
    """Writes a run's findings, or a suite's cases, for `add_goldens_from_json_file`.

    The seed's field `seed_field` is the expected output. A DeepEval dataset holds one kind of
    golden, so if any case has several turns, all are conversational. Returns how many there are.
    """
    from fissure._suites import load_cases

    source, out = Path(source), Path(out)
    if out.resolve() == source.resolve():
        raise InputError(f"The goldens would replace {source}.")
    cases = load_cases(source)
    known = {name for each in cases for name in each.case.seed.fields}
    if cases and seed_field is not None and seed_field not in known:
        raise InputError(f"{source}: no seed has `{seed_field}`. {suggest(seed_field, known)}")
    conversational = any(each.case.turns > 1 for each in cases)
    goldens = []
    for each in cases:
        case = each.case
        expected = case.seed.fields.get(seed_field) if seed_field else None
        expected = None if expected is None else str(expected)
        golden: dict[str, Any] = {"input": case.text, "expected_output": expected}
        if conversational:
            golden = {
                "scenario": f"A conversation that broke the rule `{each.rule}`.",
                "turns": [
                    {"role": message.role, "content": message.content}
                    for message in case.messages
                    if message.role in ("user", "assistant")
                ],
                "expected_outcome": expected,
            }
        about = {"rule": each.rule, "mode": each.mode, "seed_id": case.seed.id}
        about["seed_input"] = each.seed.text
        golden |= {
            "name": each.id,
            "context": [document.text for document in case.documents] or None,
            "comments": each.note or None,
            "additional_metadata": {**about, "fields": plain(case.seed.fields)},
        }
        goldens.append({key: value for key, value in golden.items() if value is not None})
    write_file(out, f"{json.dumps(goldens, indent=2)}\n".encode())
    return len(goldens)
