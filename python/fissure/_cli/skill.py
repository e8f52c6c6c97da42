"""`fissure skill`: the page for coding agents, which ships with the package."""

from __future__ import annotations

import argparse
import sys
from importlib.resources import files


def configure_skill(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Save it as fissure/SKILL.md in your agent's folder of skills."


def skill_command(args: argparse.Namespace) -> int:
    sys.stdout.buffer.write(files("fissure").joinpath("skills/fissure/SKILL.md").read_bytes())
    return 0
