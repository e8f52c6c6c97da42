"""`fissure fix`: a tested edit to the system prompt or, for an app that is code, a brief."""

from __future__ import annotations

import argparse
import os
from dataclasses import replace
from difflib import unified_diff
from pathlib import Path
from typing import Any

from fissure._cli.fixing.attempts import Attempts
from fissure._cli.fixing.deciding import NO_VERDICT, UNPROVEN
from fissure._cli.options import CAPS, add_shared, capped, require_apart, require_new
from fissure._cli.terminal import console, json_only, say, warn
from fissure._config.load import Config, load_config, load_job
from fissure._files.text import read_text
from fissure._files.writing import write_file
from fissure._reports.brief import brief
from fissure._reports.summary import print_summary
from fissure._reports.wording import counted, for_shell
from fissure._run.opening import config_of
from fissure._run.runfile import RunFile
from fissure._run.vetting import require_metered
from fissure._types.endpoints import Model
from fissure._types.errors import BudgetSpent, InputError, some
from fissure._types.job import Job
from fissure._types.results import Result
from fissure._types.secrets import redact
from fissure._types.traits import limits_of

_WITH_A_PROMPT = ("OpenAITarget", "LiteLLMTarget")


def configure_fix(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_shared(parser, "run")
    add("--out", type=Path, metavar="FILE", help="the new prompt (prompt.new.txt), or the brief")
    add("--overwrite", action="store_true", help="replace FILE if it exists")
    add("--model", metavar="NAME", help="which of the config's `models` proposes edits")
    add_shared(parser, "--config")
    add("--brief", action="store_true", help="write a brief, as for code, and call nothing")
    add_shared(parser, "--json", *CAPS)


def fix_command(args: argparse.Namespace) -> int:
    with json_only(args.json) as emit, RunFile.open(args.run) as run:
        result = run.result()
        has_prompt = (run.meta("target") or {}).get("type") in _WITH_A_PROMPT
        if not result.bugs:
            say(f"{args.run} has no bugs, so nothing was written.")
            emit({"version": 1, "out": None})
            return 3 * bool(result.exit_status)
        if has_prompt and not args.brief and not all(bug.example.study for bug in result.bugs):
            status, summary = _mend_prompt(args, run)
        else:
            status, summary = 0, _write_brief(args, run, result)
        emit({"version": 1, **summary})
    return status


def _require_free(args: argparse.Namespace, config: Path, prompt: str | None = None) -> None:
    out: Path = args.out
    if out.is_dir():
        raise InputError(f"--out names the folder {out}. Name a file.")
    if out.is_file():
        holds_prompt = prompt and read_text(out).strip() == prompt
        originals = args.run, config, out if holds_prompt else None
        require_apart(out, originals, "an original, which `fix` never replaces")
        require_new(out, args.overwrite)


def _write_brief(args: argparse.Namespace, run: RunFile, result: Result) -> dict[str, Any]:
    config = args.config or run.config() or Path("CONFIG")
    new = args.run.with_suffix(".retest.fissure")
    retest = "run", os.path.relpath(config), "--from", args.run, "--out", new, "--overwrite"
    proof = f"{for_shell('fissure', *retest)}\n{for_shell('fissure', 'diff', args.run, new)}"
    text = brief(result, {rule.id: rule.text for rule in run.rules()}, proof)
    if args.out:
        _require_free(args, config)
        write_file(args.out, text.encode())
    say(f"Wrote a brief for whoever fixes the app: {args.out}" if args.out else text)
    return {"out": args.out and str(args.out), "brief": text}


def _proposer(config: Config, job: Job, name: str | None) -> Model:
    names = config.context.names("models")
    if not names:
        raise InputError(
            f"{job.config}: no model could propose edits. Add one, as in  models: {{default: "
            "{type: litellm, model: ...}}  or write a brief with --brief."
        )
    if name is None and not job.rules[0].policy:
        raise InputError("`policy: false` keeps the prompt back. Name with --model who may see it.")
    if name is None and names[1:] and "default" not in names:
        raise InputError(f"Say with --model which model proposes edits: {some(names)}.")
    name = name or ("default" if names[1:] else names[0])
    model: Model = config.context.named("models", name)
    job.secrets.find_in(model)
    if job.budget.dollars and limits_of(model).known_price() is None:
        raise InputError(f"budget: `dollars` is capped, so give the model `{name}` a `price`.")
    return model


def _mend_prompt(args: argparse.Namespace, run: RunFile) -> tuple[int, dict[str, Any]]:
    path = args.config or config_of(run)
    job = (config := load_config(path)).job()
    if not isinstance(prompt := job.app.system, str) or not prompt:
        return 0, _write_brief(args, run, run.result())
    job = replace(capped(job, args), against=None)
    args.out = args.out or Path("prompt.new.txt")
    _require_free(args, path, prompt)
    require_metered(job)
    if run.meta("target_digests", job.target_digests) != job.target_digests:
        warn(["the target has changed since the run."], stderr=True)
    # A second reading gives the new version tools of its own, as `against` has.
    twin: Any = load_job(path).target
    model = _proposer(config, job, args.model)
    attempts = Attempts(job, run, model, lambda text: replace(twin, system=text))
    found, why = None, ""
    try:
        found = attempts.find()
    except BudgetSpent as stop:
        why = f" {stop} A higher cap, such as --calls, may help."
    summary: dict[str, Any] = {
        "out": found and str(args.out),
        "calls": attempts.calls,
        "drafts": [
            {"text": redact(d.text), "outcome": d.outcome, "compared": len(d.compared)}
            for d in attempts.drafts
        ],
    }
    if found:
        draft, result = found
        _show(prompt, draft.text, args.out)
        cost: dict[str, Any] = {"calls": attempts.calls, "seconds": attempts.seconds, "reason": ""}
        dollars = None if result.dollars is None else attempts.dollars
        print_summary(console(), replace(result, dollars=dollars, **cost))
        write_file(args.out, f"{_with_variables(draft.text, path)}\n".encode())
        say(f"Wrote {args.out}. Read it before you use it: only the rules were tested.")
        return 0, summary | {key: result.summary()[key] for key in ("comparison", "all_rules")}
    if not why and any(draft.rejected == UNPROVEN for draft in attempts.drafts):
        why = " With a higher cap, such as --calls, a comparison can show a smaller gain."
    tried = f"{counted(len(attempts.drafts), 'draft')}, {counted(attempts.calls['target'], 'call')}"
    say(f"Nothing helped, so no file was written ({tried} to the app).{why}")
    # With no draft turned down, nothing was learnt of any.
    is_open = any(NO_VERDICT in draft.rejected for draft in attempts.drafts)
    return 3 if is_open or (why and not any(d.rejected for d in attempts.drafts)) else 1, summary


def _with_variables(text: str, config: Path) -> str:
    """A credential that the config took from the environment goes back to being its name."""
    for name, value in os.environ.items():
        if value in text and redact(value) != value and f"${{{name}}}" in read_text(config):
            say(f"It needs ${{{name}}}, so paste it into the config: files are not filled in.")
            text = text.replace(value, f"${{{name}}}")
    return text


def _show(old: str, new: str, out: Path) -> None:
    lines = (redact(text).splitlines() for text in (old, new))
    for line in unified_diff(next(lines), next(lines), "original", str(out), lineterm=""):
        say(line, {"+": "green", "-": "red"}.get(line[0], ""))
