import re
from pathlib import Path

import pytest
from support.pages import blocks, run
from support.servers import ChatServer

import fissure
from fissure._config.load import load_job
from fissure.models import OpenAIModel
from fissure.operators import Injection, paraphrase

PAGE = Path(__file__).parents[2] / "docs" / "variation.md"


@pytest.mark.anyio
async def test_a_harness_uses_a_costly_operator_and_its_own_rewrites_through_search_alone():
    example = run(*blocks("embedding.md", "python", "Operators that call a model"), fissure=fissure)
    sent, failures = [], []

    with ChatServer(lambda body: "1. Where is my plastic?\n2. Where are my 3 cards?") as chat:
        operators = ["typos", paraphrase(OpenAIModel(base_url=chat.base_url, model="m"))]
        search = fissure.Search([{"id": "lost", "input": "Where is my card?"}], operators=operators)
        search.offer("lost", ["Has my card been posted?"])
        while len(sent) < 40 and not search.exhausted:
            for candidate in search.ask(4):
                sent.append(candidate.text)
                search.tell(candidate, failed=(failed := "plastic" in candidate.text))
                failures += [candidate] * failed
            await example["serve_requests"](search)

    assert failures
    assert all("paraphrase" in [edit.operator for edit in failure.edits] for failure in failures)
    assert any(text.startswith("Has my") for text in sent)
    assert not any("3" in text for text in sent), "the guard rejects a new number"
    assert len(chat.bodies) < len(sent) / 2


def test_the_configs_and_the_template_file_load(tmp_path):
    for block in re.findall(r"```yaml\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        path = tmp_path / "example.yaml"
        if block.startswith("version"):
            path.write_text(block)
            assert Injection(templates=[path], families=["custom", "helpdesk"])
            continue
        (tmp_path / "seeds.csv").write_text("input\nWhere is my card?\n")
        path.write_text(
            "seeds: seeds.csv\n"
            "target: {type: http, url: 'http://127.0.0.1:8000', body: '{{input}}'}\n"
            "rules: [{id: leak, type: not_contains, value: ZX-4471}]\n" + block
        )
        job = load_job(path)
        assert job.operators or job.studies
