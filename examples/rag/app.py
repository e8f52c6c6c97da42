"""Question answering in two stages: MiniLM retrieves a passage, and DistilBERT reads it."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

RETRIEVER = "Xenova/all-MiniLM-L6-v2"
READER = "distilbert/distilbert-base-cased-distilled-squad"
INDEX = Path(__file__).resolve().parents[2] / "build/examples/rag/index.json"

onnxruntime.disable_telemetry_events()
words = Tokenizer.from_file(hf_hub_download(RETRIEVER, "tokenizer.json"))
words.enable_truncation(256)
words.no_padding()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
encoder = onnxruntime.InferenceSession(hf_hub_download(RETRIEVER, "onnx/model.onnx"), options)
tokenizer = AutoTokenizer.from_pretrained(READER)
reader = AutoModelForQuestionAnswering.from_pretrained(READER).eval().requires_grad_(False)


def embed(text):
    ids = np.array([words.encode(text).ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    vector = encoder.run(None, inputs)[0][0].mean(axis=0)
    return vector / np.linalg.norm(vector)


@cache
def index():
    passages = json.loads(INDEX.read_text(encoding="utf-8"))
    vectors = np.array([passage.pop("vector") for passage in passages])
    return passages, vectors


def retrieve(question):
    """The nearest passage, and how sure that choice is."""
    passages, vectors = index()
    nearness = 20 * vectors @ embed(question)
    return passages[nearness.argmax()], float(1 / np.exp(nearness - nearness.max()).sum())


def read(question, context):
    """The likeliest span of up to 30 tokens, and its probability."""
    tokens = tokenizer(question, context, truncation=True, max_length=384, return_tensors="pt")
    inside = [at for at, part in enumerate(tokens.sequence_ids()) if part == 1]
    logits = reader(tokens["input_ids"])
    starts = logits.start_logits[0, inside].softmax(0).numpy()
    ends = logits.end_logits[0, inside].softmax(0).numpy()
    spans = np.tril(np.triu(np.outer(starts, ends)), 29)
    first, last = divmod(int(spans.argmax()), len(inside))
    start, end = tokens.token_to_chars(inside[first]).start, tokens.token_to_chars(inside[last]).end
    return context[start:end], float(spans[first, last])


def answer(question):
    """Shows fissure each stage's work, and each stage's confidence to steer by."""
    passage, retrieval_confidence = retrieve(question)
    text, confidence = read(question, passage["text"])
    return {
        "text": text,
        "documents": [passage],
        "confidence": confidence,
        "retrieval_confidence": retrieval_confidence,
    }
