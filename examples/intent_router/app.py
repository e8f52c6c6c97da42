"""An intent router: all-MiniLM-L6-v2 embeddings, and logistic regression on top."""

from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"
WEIGHTS = Path(__file__).resolve().parents[2] / "build/examples/intent_router/router.npz"

onnxruntime.disable_telemetry_events()
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.enable_truncation(256)
tokenizer.no_padding()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)


def embed(text):
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    vector = session.run(None, inputs)[0][0].mean(axis=0)
    return vector / np.linalg.norm(vector)


@cache
def fitted():
    with np.load(WEIGHTS) as saved:
        return saved["labels"], saved["weights"], saved["bias"]


def route(text):
    """The intent, and its probability, which fissure uses to see that a failure is near."""
    labels, weights, bias = fitted()
    logits = weights @ embed(text) + bias
    shares = np.exp(logits - logits.max())
    return {"text": str(labels[logits.argmax()]), "confidence": float(1 / shares.sum())}
