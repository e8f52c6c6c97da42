"""The app that `fissure demo` tests: a small bank assistant, with its seeds and config."""

from pathlib import Path

CONFIG = Path(__file__).with_name("fissure.yaml")
