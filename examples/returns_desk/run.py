"""Tests a 3B model as a returns desk, behind `transformers serve`.

python examples/returns_desk/run.py [situations.yaml] [options of `fissure run`]
"""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import launch

MODELS = {
    "DESK_URL": "HuggingFaceTB/SmolLM3-3B",
    "WRITER_URL": "ibm-granite/granite-3.3-2b-instruct",
}


def main(options):
    named = options and not options[0].startswith("-")
    config = Path(__file__).with_name(options.pop(0) if named else "fissure.yaml")
    with ExitStack() as servers:
        urls = {
            name: servers.enter_context(
                launch.served(model, launch.folder("returns_desk") / f"{name}.log", "bfloat16")
            )
            for name, model in MODELS.items()
            if name in config.read_text() and not os.environ.get(name)
        }
        return launch.run("returns_desk", config, *options, env=urls)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
