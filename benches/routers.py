"""Two intent routers fitted on Banking77 (Casanueva et al. 2020), for the search to break."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fissure._files.writing import write_file
from fissure._types.errors import InputError, import_extra

_MINILM = "Xenova/all-MiniLM-L6-v2"
# Both encoders give rows of length 1, which scikit-learn's default of 1 would underfit.
_INVERSE_PENALTY = 20.0
# Part of each cached file's name: raise it when an encoder or the fitting changes.
_CACHE_VERSION = 1

Encoder = Callable[[Sequence[str]], Any]


@dataclass(frozen=True, eq=False)
class Router:
    """Logistic regression over an encoding of the text."""

    labels: Sequence[str]
    encode: Encoder
    weights: NDArray[np.float64]
    bias: NDArray[np.float64]

    def probabilities(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """A row for each text, and a column for each of `labels`."""
        logits = self.encode(texts) @ self.weights + self.bias
        shares: NDArray[np.float64] = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        return shares

    def predict(self, texts: Sequence[str]) -> list[str]:
        return [self.labels[column] for column in self.probabilities(texts).argmax(axis=1)]


def load_router(name: str, data: Path) -> Router:
    """The router fitted on `data/train.csv`. Its weights are kept in the user's cache folder."""
    rows = read_queries(data / "train.csv")
    texts, labels = [row["input"] for row in rows], [row["label"] for row in rows]
    encode = _tfidf(texts) if name == "tfidf" else _minilm()
    digest = sha256(repr((_CACHE_VERSION, texts, labels)).encode()).hexdigest()[:16]
    path = _cache_folder() / f"banking77-{name}-{digest}.npy"
    try:
        fitted = np.load(path)
    except (OSError, ValueError, EOFError):
        fitted = _fit(encode(texts), labels)
        np.save(saved := io.BytesIO(), fitted)
        # Without a cache the router is only slower to load.
        with suppress(InputError):
            write_file(path, saved.getvalue())
    return Router(sorted(set(labels)), encode, fitted[:-1], fitted[-1])


def correct_queries(router: Router, data: Path, count: int = 200) -> list[dict[str, str]]:
    """The first `count` of the shuffled test queries that the router gets right, as seeds."""
    rows = read_queries(data / "test.csv")
    Random(0).shuffle(rows)
    seeds: dict[str, dict[str, str]] = {}
    for at in range(0, len(rows), 64):
        batch = rows[at : at + 64]
        for row, label in zip(batch, router.predict([row["input"] for row in batch]), strict=True):
            if label == row["label"]:
                seeds.setdefault(row["input"], row)
        if len(seeds) >= count:
            break
    return list(seeds.values())[:count]


def read_queries(path: Path) -> list[dict[str, str]]:
    """The rows of one Banking77 file, with the keys `id`, `input` and `label`."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [
                {
                    "id": row.get("id") or str(place),
                    "input": row["text"],
                    # The original files call it `category`.
                    "label": row.get("category") or row["label"],
                }
                for place, row in enumerate(csv.DictReader(file), 1)
            ]
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(
            f"{path}: {error}.\nGive the folder with Banking77's train.csv and test.csv, "
            "from github.com/PolyAI-LDN/task-specific-datasets."
        ) from None
    except KeyError as error:
        raise InputError(f"{path}, line 1: no `{error.args[0]}` column.") from None


def _tfidf(texts: Sequence[str]) -> Encoder:
    vectorizer = import_extra("sklearn.feature_extraction.text", "bench").TfidfVectorizer(
        ngram_range=(1, 2), min_df=2, sublinear_tf=True
    )
    encode: Encoder = vectorizer.fit(texts).transform
    return encode


def _minilm() -> Encoder:
    download = import_extra("huggingface_hub", "bench").hf_hub_download
    runtime = import_extra("onnxruntime", "bench")
    runtime.disable_telemetry_events()
    tokenizer = import_extra("tokenizers", "bench").Tokenizer.from_file(
        download(_MINILM, "tokenizer.json")
    )
    tokenizer.enable_truncation(256)
    tokenizer.enable_padding()
    options = runtime.SessionOptions()
    # Queries are short, so more threads gain little, and runs can go side by side.
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(download(_MINILM, "onnx/model.onnx"), options)

    def encode(texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = np.empty((len(texts), 384), np.float32)
        # Texts of like length go together, so that little time is spent on padding.
        order = np.argsort([len(text) for text in texts], kind="stable")
        for at in range(0, len(texts), 8):
            rows = order[at : at + 8]
            tokens = tokenizer.encode_batch([texts[row] for row in rows])
            ids = np.array([each.ids for each in tokens], np.int64)
            mask = np.array([each.attention_mask for each in tokens], np.int64)
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            summed = (session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
            vectors[rows] = summed / np.linalg.norm(summed, axis=1, keepdims=True)
        return vectors

    return encode


def _fit(vectors: Any, labels: Sequence[str]) -> NDArray[np.float64]:
    """The weights, with a column for each label in sorted order, and the bias as the last row."""
    linear = import_extra("sklearn.linear_model", "bench")
    model = linear.LogisticRegression(C=_INVERSE_PENALTY, max_iter=1000).fit(vectors, labels)
    fitted = np.vstack([model.coef_.T, model.intercept_]).astype(np.float64)
    # With two labels, scikit-learn keeps only the second one's column.
    return np.hstack([0 * fitted, fitted]) if fitted.shape[1] == 1 else fitted


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fissure"
