"""`fissure init` and `seeds`: writing a project's first files."""

from __future__ import annotations

import argparse
from pathlib import Path

from fissure._cli.setup.starter import CONFIG, STARTER, write_files
from fissure._cli.terminal import console, say
from fissure._files.logs.drawing import SUFFIXES, draw_seeds, write_seeds
from fissure._reports.wording import for_shell, shown
from fissure._types.errors import InputError


def configure_init(parser: argparse.ArgumentParser) -> None:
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


def init_command(args: argparse.Namespace) -> int:
    if args.system and args.model:
        _from_prompt(args)
    elif args.system or args.model or args.base_url or args.api_key_env:
        raise InputError("Drafting needs both  --system FILE  and  --model NAME.")
    else:
        write_files(args.folder, STARTER)
        say(f"Wrote {', '.join(str(args.folder / name) for name in STARTER)}.")
    say(f"Next:  fissure run {for_shell(args.folder / CONFIG)}")
    return 0


def _from_prompt(args: argparse.Namespace) -> None:
    from fissure._cli.setup.prompted import FILES, access, ranges, write_project

    way = access(args.model, args.base_url, args.api_key_env)
    console(stderr=True).print(shown(f"Drafting with {args.model}: a few calls."))
    drafts = write_project(args.folder, args.system, way)
    config, seeds, rules = (args.folder / name for name in FILES)
    say("Wrote these drafts for you to review:")
    policy = drafts.policy
    checks = sum(bool(order.check) for order in policy.orders)
    say(f"  {config}: your prompt as the target; secret codes checked: {len(policy.canaries)}")
    say(f"    orders checked by code: {checks}; ranges: {', '.join(ranges(policy)) or 'none'}")
    stock = f", and {len(drafts.stock_seeds)} stock ones" if drafts.stock_seeds else ""
    say(f"  {seeds}: {len(drafts.seeds)} seeds by the model{stock}")
    stated, suggested = len(policy.orders) - checks, len(drafts.suggested_rules)
    say(f"  {rules}: {stated} rules from the prompt's own words, and {suggested} to consider")
    if limited := sum(bool(order.when) for order in policy.orders):
        say(f"    those with a condition ({limited}) are in the config")
    if policy.left_out:
        say(f"Left out of the rules, and listed at the end of {rules}:")
        for sentence in policy.left_out:
            say(f"  - {shown(sentence, 200)}")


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
    if args.out.resolve() in [log.resolve() for log in args.logs]:
        raise InputError(f"--out would replace {args.out}, one of the logs.")
    if args.out.exists() and not args.overwrite:
        raise InputError(f"{args.out} exists. Choose another name, or pass --overwrite.")
    drawn = draw_seeds(args.logs, args.size, args.turns)
    write_seeds(drawn.seeds, args.out)
    for warning in drawn.warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)
    masked = drawn.masked
    say(
        f"{args.out}: {len(drawn.seeds):,} seeds from {drawn.requests:,} requests, "
        f"{drawn.distinct:,} of them distinct.\n"
        f"Masked: emails {masked['email']:,}, phone numbers {masked['phone']:,}, card numbers "
        f"{masked['card']:,}. Names and addresses are not: read the file before you share it."
    )
    return 0
