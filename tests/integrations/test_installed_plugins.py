"""The package in examples/plugins, built and installed by pip, beside one that clashes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("setuptools", reason="the plugin is built offline, with setuptools")
pytest.importorskip("pip", reason="the plugin is installed with pip")

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugins"
CONFIG = (EXAMPLE / "fissure.yaml").read_text()
RIVAL = "[fissure.operators]\nabbreviate = rival:Abbreviate\ntypos = rival:Typos\n"
RUN_EACH = """
import fissure, json, pathlib, sys
for config in sys.argv[1:]:
    pathlib.Path("fissure.yaml").write_text(config)
    try:
        print(json.dumps(fissure.run("fissure.yaml").summary()))
    except fissure.InputError as error:
        print(json.dumps(str(error)))
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", "-q", "--no-cache-dir", *offline]
    subprocess.run([*command, "--target", folder / "site", folder], check=True)
    return folder / "site"


def outcomes(site, folder, configs):
    """Each config's summary or error, in a process that sees `site` and what is in `folder`."""
    environment = {**os.environ, "PYTHONPATH": f"{site}{os.pathsep}{folder}"}
    command = [sys.executable, "-c", RUN_EACH, *configs]
    printed = subprocess.check_output(command, cwd=folder, env=environment)
    return [json.loads(line) for line in printed.splitlines()]


def test_every_kind_of_plugin_works_by_name(shop, tmp_path):
    [summary] = outcomes(shop, tmp_path, [CONFIG])

    findings = summary["findings"]
    assert {f["rule"] for f in findings} == {"gives-days", "helpful"}
    assert {f["input"] for f in findings} == {
        "How long does dlvry take?",
        "How long until my parcel comes?",
    }
    assert {f["seed_reply"] for f in findings} == {"Delivery takes 2 days."}
    assert summary["studies"]["census"]["rows"] == [{"seed": "1", "words": 5}]


def test_a_name_claimed_twice_and_a_refused_value_are_errors_that_say_where(shop, tmp_path):
    rival = tmp_path / "rival-1.0.dist-info"
    rival.mkdir()
    (rival / "METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 1.0\n")
    (rival / "entry_points.txt").write_text(RIVAL)
    own = "{type: abbreviate, words: {delivery: dlvry}}"
    refused = CONFIG.replace(own, "casing").replace("word: days", "word: two days")

    clash, built_in, refusal = outcomes(
        shop, tmp_path, [CONFIG, CONFIG.replace(own, "typos"), refused]
    )

    assert "shop_plugins:Abbreviate" in clash and "rival:Abbreviate" in clash
    assert ":Typos and rival:Typos" in built_in
    assert "fissure.yaml, line 4" in refusal and "`word` is one word." in refusal
