"""Running `fissure` commands in this process, on small apps written to a folder."""

import json
from itertools import count

import yaml

from fissure._cli.main import main
from fissure._run.runfile import RunFile

_numbers = count()


def command(capfd, *arguments):
    """The exit status, standard output and standard error."""
    capfd.readouterr()
    status = main([str(argument) for argument in arguments])
    return status, *capfd.readouterr()


def command_json(capfd, *arguments):
    status, out, errors = command(capfd, *arguments, "--json")
    assert out, errors
    return status, json.loads(out)


def config_for(folder, source, **keys):
    """A config whose target is `answer` in `source`. Each gets a module of its own."""
    name = f"suite_app_{next(_numbers)}"
    (folder / f"{name}.py").write_text(source, encoding="utf-8")
    config = {
        "seeds": ["Where is my card today?"],
        "target": {"type": "python", "call": f"{name}.py:answer"},
        "rules": [{"id": "kind", "type": "not_contains", "value": "RUDE"}],
        **keys,
    }
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(config), encoding="utf-8")
    return path


def stored(path):
    """The result in a run file."""
    with RunFile.open(path) as run:
        return run.result()
