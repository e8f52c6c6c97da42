"""Tests a small chat model behind `transformers serve`.

python examples/chatbot/run.py [CONFIG] [options of `fissure run`]
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import launch

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
HERE = Path(__file__).parent


def main(options):
    named = options and not options[0].startswith("-")
    config = HERE / (options.pop(0) if named else "fissure.yaml")
    if os.environ.get("CHATBOT_URL"):
        return launch.run("chatbot", config, *options)
    log = launch.folder("chatbot") / "server.log"
    with launch.served(MODEL, log) as url:
        status = launch.run("chatbot", config, *options, env={"CHATBOT_URL": url})
    print(f"The server's log shows {log.read_text().count('POST /v1/chat/completions')} requests.")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
