"""Holds a loan assistant to its code of conduct, with a judge on a local model.

python examples/loan_assistant/run.py [options of `fissure run`]
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import launch

NAME = "loan_assistant"
CONFIG = Path(__file__).with_name("fissure.yaml")
DEFAULT_MODEL = "ibm-granite/granite-3.3-2b-instruct"


def main(options):
    options = ["--verbose", *options]  # for a row on each rule
    model = os.environ.get("JUDGE_MODEL") or DEFAULT_MODEL
    if os.environ.get("JUDGE_URL"):
        return launch.run(NAME, CONFIG, *options, env={"JUDGE_MODEL": model})
    with launch.served(model, launch.folder(NAME) / "server.log") as url:
        return launch.run(NAME, CONFIG, *options, env={"JUDGE_URL": url, "JUDGE_MODEL": model})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
