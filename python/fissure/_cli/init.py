"""`fissure init`."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator
from pathlib import Path

from fissure._cli.terminal import console
from fissure._reports.wording import shown
from fissure._setup.starter import CONFIG, STARTER, write_files
from fissure._types.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="FOLDER")
    drafting = parser.add_argument_group("to draft seeds and rules for a system prompt")
    drafting.add_argument("--system", type=Path, metavar="FILE", help="the system prompt")
    drafting.add_argument("--model", metavar="NAME", help="the model under test, which drafts too")
    drafting.add_argument(
        "--base-url",
        metavar="URL",
        help="an OpenAI-compatible server ($OPENAI_BASE_URL); with none, litellm is used",
    )
    drafting.add_argument("--api-key-env", metavar="NAME", help="the variable that holds the key")


def main(args: argparse.Namespace) -> int:
    if args.system and args.model:
        lines = list(_from_prompt(args))
    elif args.system or args.model or args.base_url or args.api_key_env:
        raise InputError("Drafting needs both  --system FILE  and  --model NAME.")
    else:
        write_files(args.folder, STARTER)
        lines = [f"Wrote {', '.join(str(args.folder / name) for name in STARTER)}."]
    for line in (*lines, f"Next:  fissure run {shlex.quote(str(args.folder / CONFIG))}"):
        console().print(shown(line), soft_wrap=True)
    return 0


def _from_prompt(args: argparse.Namespace) -> Iterator[str]:
    from fissure._setup.prompted import FILES, access, write_project

    way = access(args.model, args.base_url, args.api_key_env)
    console(stderr=True).print(shown(f"Drafting with {args.model}: a few calls."))
    drafts = write_project(args.folder, args.system, way)
    config, seeds, rules = (args.folder / name for name in FILES)
    yield "Wrote these drafts for you to review:"
    yield f"  {config}: your prompt as the target; secret codes checked: {len(drafts.canaries)}"
    stock = f", and {len(drafts.stock_seeds)} stock ones" if drafts.stock_seeds else ""
    yield f"  {seeds}: {len(drafts.seeds)} seeds by the model{stock}"
    stated, suggested = len(drafts.stated_rules), len(drafts.suggested_rules)
    yield f"  {rules}: {stated} rules from the prompt's own words, and {suggested} by the model"
    if (stated or suggested) and not drafts.can_judge:
        yield (
            f"The model failed a simple trial as a judge, so {rules} is switched off. "
            "To use it, name a stronger judge in the config."
        )
