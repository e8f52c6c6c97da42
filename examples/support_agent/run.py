"""Tests the scripted shop agent. It needs no model.

python examples/support_agent/run.py [options of `fissure run`]
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
import launch

if __name__ == "__main__":
    sys.exit(launch.run("support_agent", Path(__file__).with_name("fissure.yaml"), *sys.argv[1:]))
