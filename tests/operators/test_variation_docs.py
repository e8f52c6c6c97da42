import re
from pathlib import Path

import pytest
from support.servers import ChatServer

from fissure._config import load_job
from fissure.models import OpenAIModel
from fissure.operators import Injection

PAGE = Path(__file__).parents[2] / "docs" / "variation.md"


@pytest.mark.anyio
async def test_a_harness_uses_a_costly_operator_and_its_own_rewrites_through_search_alone():
    [code] = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    example = {}
    exec(code, example)
    sent = []

    async def app(text):
        sent.append(text)
        return "other" if "plastic" in text else "card_arrival"

    with ChatServer(lambda body: "1. Where is my plastic?\n2. Where are my 3 cards?") as chat:
        model = OpenAIModel(base_url=chat.base_url, model="m")
        failures = await example["find_failures"](app, model)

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
