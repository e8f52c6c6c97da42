"""Holds a loan assistant to its code of conduct, with the judge that you name.

JUDGE_URL=URL JUDGE_MODEL=NAME python examples/loan_assistant/run.py [options of `fissure run`]
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import launch

NAME = "loan_assistant"
CONFIG = Path(__file__).with_name("fissure.yaml")


def main(options):
    if not (os.environ.get("JUDGE_URL") and os.environ.get("JUDGE_MODEL")):
        return "This example needs a judge. Set JUDGE_URL to its base URL, and JUDGE_MODEL."
    return launch.run(NAME, CONFIG, "--verbose", *options)  # for a row on each rule


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
