import csv

import numpy as np
import pytest

from benches.routers import correct_queries, load_router
from fissure import InputError

pytest.importorskip("sklearn")

TRAIN = [
    ("my card is lost", "lost"),
    ("I lost my card", "lost"),
    ("where is my refund", "refund"),
    ("the refund is late", "refund"),
    ("change my pin", "pin"),
    ("a new pin please", "pin"),
]
TEST = [("lost card", "lost"), ("a refund", "refund"), ("the pin", "pin"), ("my pin", "lost")]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("benches.routers._cache_folder", lambda: tmp_path / "cache")
    for name, rows in (("train", TRAIN), ("test", TEST)):
        with (tmp_path / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("text", "category"), *rows])
    return tmp_path


@pytest.mark.parametrize("name", ["tfidf", pytest.param("minilm", marks=pytest.mark.models)])
def test_seeds_are_the_queries_that_the_router_gets_right(name, folder):
    router = load_router(name, folder)
    seeds = correct_queries(router, folder)
    assert {(seed["input"], seed["label"]) for seed in seeds} == set(TEST[:3])
    assert correct_queries(router, folder, count=2) == seeds[:2]
    together = router.probabilities(["a rather longer question about my card", "pin"])
    assert np.allclose(together.sum(axis=1), 1)
    assert np.allclose(together[1], router.probabilities(["pin"])[0], atol=1e-4)


def test_a_damaged_cache_is_fitted_again(folder):
    first = load_router("tfidf", folder)
    (cached,) = (folder / "cache").iterdir()
    cached.write_bytes(b"cut short")
    assert np.allclose(load_router("tfidf", folder).weights, first.weights)


def test_a_missing_folder_says_where_the_data_is(tmp_path):
    with pytest.raises(InputError, match="PolyAI-LDN"):
        load_router("tfidf", tmp_path)
