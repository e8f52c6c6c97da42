"""`fissure init`, `seeds` and `skill`: a project's first files."""

from __future__ import annotations

import argparse
import sys
from importlib.resources import files
from pathlib import Path

from fissure._cli.options import require_apart, require_new
from fissure._cli.setup.starter import CONFIG, STARTER, write_files
from fissure._cli.terminal import say, warn
from fissure._files.logs.drawing import SUFFIXES, draw_seeds, write_seeds
from fissure._reports.wording import for_shell, shown
from fissure._types.errors import InputError


def configure_init(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="FOLDER")
    add = parser.add_argument_group("to draft seeds and rules for a system prompt").add_argument
    add("--system", type=Path, metavar="FILE", help="the system prompt")
    add("--model", metavar="NAME", help="the model under test, which drafts too")
    server = "an OpenAI-compatible server ($OPENAI_BASE_URL); with none, litellm is used"
    add("--base-url", metavar="URL", help=server)
    add("--api-key-env", metavar="NAME", help="the variable that holds the key")


def init_command(args: argparse.Namespace) -> int:
    if args.system:
        _from_prompt(args)
    elif args.model or args.base_url or args.api_key_env:
        raise InputError("Drafting needs the prompt:  --system FILE")
    else:
        write_files(args.folder, STARTER)
        say(f"Wrote {', '.join(str(args.folder / name) for name in STARTER)}.")
    say(f"Next:  fissure run {for_shell(args.folder / CONFIG)}")
    return 0


def _from_prompt(args: argparse.Namespace) -> None:
    from fissure._cli.setup.prompted import FILES, MODEL_VARIABLE, access, write_project

    way = access(args.model, args.base_url, args.api_key_env)
    if args.model:
        say(f"Drafting with {args.model}: a few calls.", stderr=True)
    drafts = write_project(args.folder, args.system, way)
    config, seeds, in_words = (args.folder / name for name in FILES)
    secrets = len(drafts.reading.canaries)
    checks = sum(bool(order.check) for order in drafts.orders)
    limited = sum(bool(order.when and not order.check) for order in drafts.orders)
    say("Wrote these drafts for you to review:")
    say(f"  {config}: your prompt as the target; secret codes checked: {secrets}")
    say(f"    rules checked by code: {checks}; with a condition: {limited}")
    say(f"    rows of a table: {len(drafts.rows)}; facts: {', '.join(drafts.facts) or 'none'}")
    stock = f", and {len(drafts.stock_seeds)} stock ones" if drafts.stock_seeds else ""
    say(f"  {seeds}: {len(drafts.seeds)} seeds by the model{stock}")
    say(f"  {in_words}: {len(drafts.orders) - checks - limited} rules in the prompt's own words")
    for title, items in (
        ("Left out of the rules", drafts.left_out),
        ("Drafted, but not found in the prompt", drafts.unquoted),
    ):
        if items:
            say(f"{title}, and listed at the end of {in_words}:")
        for item in items:
            say(f"  - {shown(item, 200)}")
    if not args.model:
        say(f"Code alone read the prompt. To run, set {MODEL_VARIABLE} and OPENAI_BASE_URL.")
    elif not drafts.seeds:
        say(f"The model wrote no usable seed. Put some of your users' messages in {seeds}.")


def configure_seeds(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", type=Path, metavar="LOG", help="chat logs or OpenTelemetry spans")
    add("--out", type=Path, required=True, metavar="SEEDS", help="a .jsonl or .csv file")
    add("--size", type=int, default=50, metavar="N", help="the most seeds to keep (50)")
    add("--turns", type=int, metavar="N", help="cut conversations after the user's first N turns")
    add("--overwrite", action="store_true", help="replace SEEDS if it exists")


def seeds_command(args: argparse.Namespace) -> int:
    for name in ("size", "turns"):
        if (value := getattr(args, name)) is not None and value < 1:
            raise InputError(f"--{name} must be 1 or more, not {value}.")
    if args.out.suffix.lower() not in SUFFIXES:
        raise InputError(f"--out must end in {' or '.join(SUFFIXES)}, and {args.out} does not.")
    require_apart(args.out, args.logs, "one of the logs")
    require_new(args.out, args.overwrite)
    drawn = draw_seeds(args.logs, args.size, args.turns)
    write_seeds(drawn.seeds, args.out)
    warn(drawn.warnings, stderr=True)
    masked = drawn.masked
    say(
        f"{args.out}: {len(drawn.seeds):,} seeds from {drawn.requests:,} requests, "
        f"{drawn.distinct:,} of them distinct.\n"
        f"Masked: emails {masked['email']:,}, phone numbers {masked['phone']:,}, card numbers "
        f"{masked['card']:,}. Names and addresses are not: read the file before you share it."
    )
    return 0


def configure_skill(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Save it as fissure/SKILL.md in your agent's folder of skills."


def skill_command(args: argparse.Namespace) -> int:
    sys.stdout.buffer.write(files("fissure").joinpath("skills/fissure/SKILL.md").read_bytes())
    return 0
