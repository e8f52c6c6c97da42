"""benches/answers.py"""

import json
import runpy
from hashlib import sha256
from pathlib import Path

import httpx
import pytest

ANSWERS = runpy.run_path(str(Path(__file__).parents[2] / "benches" / "answers.py"))
THEIRS = 'A "public" sentence,\nwhich is not ours to publish, über alles.'


def test_a_kept_answer_comes_back_whole_and_the_file_quotes_no_request(tmp_path):
    body = {"messages": [{"role": "user", "content": f"Judge this: {THEIRS}"}]}
    answer = f"{json.dumps({'quote': THEIRS}, ensure_ascii=False)} That is: {THEIRS}"
    request = json.dumps(body, ensure_ascii=False)
    name = sha256(request.encode()).hexdigest()[:10]
    (tmp_path / f"{name}.request").write_text(request, encoding="utf-8")
    (tmp_path / f"{name}.answer").write_text(answer, encoding="utf-8")
    ANSWERS["keep"](tmp_path, kept := tmp_path / "kept.jsonl")
    assert "ours to publish" not in kept.read_text(encoding="utf-8")

    replies = []
    with pytest.raises(LookupError, match="no answer to 1 of"), ANSWERS["served"](kept) as url:
        replies += (httpx.post(url, json=each) for each in (body, {**body, "seed": 1}))
    assert replies[0].json()["choices"][0]["message"]["content"] == answer
    assert replies[1].status_code == 404
