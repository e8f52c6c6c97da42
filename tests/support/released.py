"""The files that releases stored, and comparing with them."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

V1 = Path(__file__).parent.parent / "fixtures" / "v1"
V2 = V1.with_name("v2")


def names(pattern):
    found = sorted(path.stem for path in V1.glob(pattern))
    assert found, f"no fixture matches {pattern}"
    return found


def stored(path):
    return json.loads((V1 / path).read_bytes())


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def rows(run, query):
    with closing(sqlite3.connect(run)) as database:
        return database.execute(query).fetchall()


def ids(records):
    return {record["id"] for record in records}


def lost(then, now, path=""):
    """What `now` lacks of `then`. It may have more keys, and records with ids in any order."""
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        then, now = _keyed(then), _keyed(now)
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return [] if then == now else [f"{path}: was {then!r}, and is {now!r}"]
    gone = [f"{path}/{key}: gone" for key in then if key not in now]
    return gone + [x for k in then if k in now for x in lost(then[k], now[k], f"{path}/{k}")]


def _keyed(items):
    by_id = {item["id"]: item for item in items if isinstance(item, dict) and "id" in item}
    return by_id if len(by_id) == len(items) else dict(enumerate(items))
