"""A run resumes, and a calibration applies, only while its rules' digests stay the same."""

import importlib.util
import json
import sys

import pytest
from support.released import rows, stored

import fissure

CALIBRATION = "calibrations/every_rule.json"


@pytest.fixture(autouse=True)
def every_rule(project, environment, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "path", [*sys.path])
    spec = importlib.util.spec_from_file_location("every_rule", project / "every_rule.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    return module


def rules_of_a_run(config=None, **arguments):
    fissure.run(config, out="fresh.fissure", **arguments)
    ((rules,),) = rows("fresh.fissure", "SELECT value FROM meta WHERE name = 'rules'")
    return json.loads(rules)


def digests(rules):
    return {rule["id"]: rule["digest"] for rule in rules}


def test_a_configs_rules_keep_their_digests():
    assert digests(rules_of_a_run("every_rule.yaml")) == stored("digests.json")["config"]


def test_python_objects_keep_their_digests(every_rule):
    assert digests(rules_of_a_run(**every_rule.arguments())) == stored("digests.json")["objects"]


def test_a_calibration_applies_to_a_configs_judges(project):
    with (project / "every_rule.yaml").open("a", encoding="utf-8") as config:
        config.write(f"calibration: {CALIBRATION}\n")
    rules = rules_of_a_run("every_rule.yaml")
    assert digests(rules) == stored("digests.json")["calibrated config"]
    fitted = {(k, entry["fit"]["threshold"]) for k, entry in stored(CALIBRATION)["rules"].items()}
    assert fitted <= {(rule["id"], rule.get("threshold", 0.5)) for rule in rules}


def test_a_calibration_applies_to_python_objects(every_rule):
    rules = rules_of_a_run(**every_rule.arguments(), calibration=CALIBRATION)
    assert digests(rules) == stored("digests.json")["calibrated objects"]
