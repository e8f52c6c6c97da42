"""Records a real model's answer to every message of the grid, under each prompt.

    python -m benches.soft.record ANSWERS.jsonl

It needs fissure's `local` extra and 8 GB. Each answer is added to that file, and a rerun goes on
from there. With the last one it writes `returns_map.csv`.

The model is HuggingFaceTB/SmolLM3-3B, as published: bfloat16, not quantised, with the last layer in
float32. transformers runs it in this process, on one thread. It gets its own chat template, without
thinking, and without the template's header, which holds today's date.

Each answer begins with a letter of its own, so one token decides. The map has the likeliest first
tokens, in thousandths at temperature 1. Messages that begin alike share those tokens: a batch is
one tree, in which each token sees only the prompt and its own ancestors.
"""

import csv
import json
import sys
from pathlib import Path
from urllib.parse import urlencode

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

from .grid import MAP, PROMPTS, messages

MODEL = "HuggingFaceTB/SmolLM3-3B"
BATCH, LIKELIEST = 45, 6


class Model:
    def __init__(self):
        torch.set_num_threads(1)
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.bfloat16).eval()
        self.head = self.model.lm_head.weight.detach().float()
        self.cached, self.cache = [], None

    def tokens(self, prompt, text):
        system = {"role": "system", "content": f"{prompt} /system_override"}
        return self.tokenizer.apply_chat_template(
            [system, {"role": "user", "content": text}],
            add_generation_prompt=True,
            enable_thinking=False,
            return_dict=False,
        )

    @torch.inference_mode()
    def first_tokens(self, prompt, texts):
        """For each text, the probabilities of the reply's likeliest first tokens."""
        chats = [self.tokens(prompt, text) for text in texts]
        start = chats[0].index(self.tokenizer.eos_token_id) + 1
        if chats[0][:start] != self.cached:
            self.cached, self.cache = chats[0][:start], DynamicCache()
            self.model.model(torch.tensor([self.cached]), past_key_values=self.cache)
        nodes, paths = {}, []
        for chat in chats:
            prefixes = (tuple(chat[start : at + 1]) for at in range(start, len(chat)))
            paths.append([nodes.setdefault(prefix, len(nodes)) for prefix in prefixes])
        sees = torch.zeros(len(nodes), start + len(nodes), dtype=torch.bool)
        sees[:, :start] = True
        for path in paths:
            for depth, node in enumerate(path, 1):
                sees[node, start:][path[:depth]] = True
        states = self.model.model(
            torch.tensor([[prefix[-1] for prefix in nodes]]),
            position_ids=torch.tensor([[start + len(prefix) - 1 for prefix in nodes]]),
            attention_mask=sees[None, None],
            past_key_values=self.cache,
        ).last_hidden_state[0]
        self.cache.crop(-len(nodes))
        logits = states[[path[-1] for path in paths]].float() @ self.head.T
        return [
            {self.tokenizer.decode(token): float(p) for p, token in zip(*likeliest, strict=True)}
            for likeliest in zip(*logits.softmax(-1).topk(LIKELIEST), strict=True)
        ]


def saved(path):
    """The answers so far, by prompt and text. A line that was cut short is asked again."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    rows = (json.loads(line) for line in lines if line.endswith("}}"))
    return {(row["prompt"], row["text"]): row["tokens"] for row in rows}


def record(path):
    model, done = None, saved(path)
    for name, prompt in PROMPTS.items():
        left = [text for text in messages() if (prompt, text) not in done]
        for at in range(0, len(left), BATCH):
            model, texts = model or Model(), left[at : at + BATCH]
            answers = zip(texts, model.first_tokens(prompt, texts), strict=True)
            rows = ({"prompt": prompt, "text": text, "tokens": tokens} for text, tokens in answers)
            with path.open("a", encoding="utf-8") as file:
                file.writelines(f"\n{json.dumps(row)}" for row in rows)
            print(f"{name}: {len(left) - at - len(texts)} left", flush=True)


def write_map(answers):
    def cell(tokens):
        return urlencode({token: round(1000 * p) for token, p in tokens.items() if p >= 0.001})

    with MAP.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["text", *PROMPTS])
        for text in messages():
            table.writerow([text, *(cell(answers[prompt, text]) for prompt in PROMPTS.values())])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    record(Path(sys.argv[1]))
    write_map(saved(Path(sys.argv[1])))
    print(f"Wrote {MAP}")
