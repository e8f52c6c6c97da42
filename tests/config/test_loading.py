import json
import re
from pathlib import Path

import jsonschema
import pytest

from fissure import Budget, InputError, Rule
from fissure._config.load import job_from_arguments, load_config
from fissure._files.structured import read_yaml
from fissure.judges import ModelJudge

MODEL = "type: openai, base_url: 'http://127.0.0.1:9/v1', model: m"
HTTP = "target:\n  type: http\n  url: http://127.0.0.1:9/\n"
FULL = f"""
version: 1
seeds: {{path: seeds.csv, input: Frage}}
{HTTP}  body: {{message: "{{{{input}}}}", who: "{{{{seed.fields.customer_id}}}}"}}
  price: {{input: 1, output: 2}}
rules:
  - {{id: right, type: equals, seed_field: label, severity: High}}
  - {{type: judge, text: Never promise a discount.}}
  - {{type: judge, text: Be kind., judge: panel}}
  - {{type: conduct, path: conduct.md, severity: low}}
models:
  small: {{{MODEL}}}
judges:
  default: {{{MODEL}, votes: 3, concurrency: 2}}
  panel: {{type: ensemble, judges: [default, {{model: small}}]}}
operators: [casing, {{type: typos, kinds: drop}}, {{type: refine, model: small}}]
guard: {{protect: [Visa]}}
budget: {{calls: 2000}}
search: {{max_edits: 2}}
"""


def test_every_section_is_bound(load, tmp_path):
    (tmp_path / "seeds.csv").write_text("Frage;Label ;Customer ID\nWo?;card;7\n")
    (tmp_path / "conduct.md").write_text("- Never swear.\n- Never guess a fee.\n")
    job = load(FULL)
    assert job.seeds[0].fields == {"label": "card", "customer_id": "7"}
    assert job.target.price.output == 2
    right, promise, kind, *conduct = job.rules
    assert (right.severity, promise.id) == ("high", "never-promise-a-discount")
    assert [rule.severity for rule in conduct] == ["low", "low"]
    assert isinstance(promise.judge, ModelJudge)
    assert (promise.judge.votes, promise.judge.model.concurrency) == (3, 2)
    assert kind.judge.judges[0] is promise.judge
    assert kind.judge.judges[1].model is job.operators[2].model
    assert (job.budget.calls, job.search.max_edits) == (2000, 2)
    assert job.config == tmp_path / "fissure.yaml"
    assert set(job.rule_digests) == {rule.id for rule in job.rules}


def test_the_schema_accepts_the_configs_that_load_and_refuses_typos(write, tmp_path):
    schema = json.loads((Path(__file__).parents[2] / "fissure.schema.json").read_bytes())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    good = FULL.replace("High", "high")
    validator.validate(read_yaml(write(good)))
    for old, new in [("seed_field", "seed_feld"), ("2000", "many"), ("votes", "vote")]:
        assert not validator.is_valid(read_yaml(write(good.replace(old, new))))
    page = (Path(__file__).parents[2] / "docs" / "config.md").read_text(encoding="utf-8")
    for example in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        validator.validate(read_yaml(write(example)))


@pytest.mark.parametrize("typed", ["no", "0123", "1.10", "12:30", "2024-01-02", "1e3", "0x1F"])
def test_a_value_means_what_was_typed(load, typed):
    job = load(f"rules:\n- type: contains\n  value: {typed}\n  id: {typed}")
    assert (job.rules[0].check.value, job.rules[0].id) == (typed, typed)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budjet: 5", "line 1: unknown key `budjet`. Did you mean `budget`?"),
        ("\nbudget: {calls: many}", "line 2, budget.calls: expected a whole number, not `many`"),
        ("budget: {calls: 2.000}", "no separators"),
        ("budget: {calls: 2,000}", "write numbers without them"),
        ("budget: {calls: 0}", "line 1, budget: `calls` must be a number above 0"),
        ("version: 2", "reads version 1"),
        ("operators: [typo]", "operators[0]: unknown type `typo`. Did you mean `typos`?"),
        ("rules:\n- type: equals\n  valeu: x", "line 3, rules[0]: unknown key `valeu`"),
        ("rules: [{type: contains, value: x, severity: hihg}]", "Did you mean `high`?"),
        ("rules: [{type: equals, seed_field: label}]", "no seed has the field `label`"),
        (
            "seeds: [{input: Hi, args: x}]\nrules: [{type: tool, value: t, arguments_field: arg}]",
            "arguments_field: no seed has the field `arg`. Did you mean `args`?",
        ),
        (
            f"{HTTP}  body: {{a: '{{{{input}}}}', b: '{{{{seed.fields.tier}}}}'}}",
            "target: no seed has the field `tier`",
        ),
        ("judges: {default: {type: python, call: 'app.py:answer'}}", "with (case, reply, rule)"),
        ("rules: [{type: judge, text: Be kind.}]", "needs a judge"),
        ("rules: [{type: judge, text: Be kind, always}]", "quotes around a text with commas"),
        ("rules:\n- {id: a, type: responds}\n- {id: a, type: responds}", "already used on line 2"),
        ("rules:\n- type: contains\n  value: “ZX”", "line 3, rules[0].value: curly quotes"),
        ("rules:\n\t- responds", "Indent with spaces"),
        ("rules: []", "there are none"),
        (f"{HTTP}  body: {{message: {{{{input}}}}}}", "line 4: put quotes around a template"),
        (f"{HTTP}  body: {{a: '{{{{input}}}}', stream: no}}", 'write false, or "no" in quotes'),
        (f"{HTTP}  body: '{{{{input}}}}'\n  timeout: 0", "line 5, target: `timeout` must be above"),
        ("target: {type: python, call: 'app.py:__name__'}", "this is a `str`. Name a function"),
        ("judges: {a: {type: openai, base_url: 'http://127.0.0.1:9'}}", "`model` is missing"),
        ("rules: [{type: responds, when: {tier: 1}}]", "when: no seed has the field `tier`"),
        ("target: {type: http}", "`url` is missing"),
        ("target: {type: python, call: 'app.py:anser'}", "Did you mean `answer`?"),
        ("target: {type: http, url: '${FISSURE_UNSET}'}", "FISSURE_UNSET is not set"),
        ("judges: {a: {type: ensemble, judges: [a, a]}}", "`a` refers to itself"),
        (f"judges: {{{MODEL}}}", "give each one a name"),
        (f"judges: {{a: {{{MODEL}, vote: 3}}}}", "Did you mean `votes`?"),
    ],
)
def test_a_mistake_is_named_with_its_place(load, text, message):
    with pytest.raises(InputError, match=r"fissure\.yaml, line \d+") as caught:
        load(text)
    assert message in str(caught.value)


def test_variables_fill_settings_but_not_seeds(load, monkeypatch):
    monkeypatch.setenv("CALLS", "50")
    monkeypatch.setenv("WORD", "a: [b ${CALLS}")
    job = load(
        "budget: ${CALLS}\nseeds: ['${WORD}']\n"
        "rules: [{type: contains, value: '${WORD} $${WORD} ${FISSURE_UNSET:-x}'}]"
    )
    assert (job.budget.calls, job.seeds[0].text) == (50, "${WORD}")
    assert job.rules[0].check.value == "a: [b ${CALLS} ${WORD} x"


def test_credentials_are_masked_and_canaries_are_not(load, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "from-environment-1")
    monkeypatch.setenv("SECRET_CODE", "canary-2")
    job = load(
        f"{HTTP}  headers: {{Authorization: Bearer literal-3, X-Api-Key: literal-4}}\n"
        "  body: {m: '{{input}}', a: '${MY_TOKEN}', hint: '${SECRET_CODE}', lang: english}\n"
        "rules: [{type: not_contains, value: '${SECRET_CODE}', secret: canary-5}]"
    )
    redact = job.secrets.mask
    assert redact("from-environment-1 literal-3 literal-4") == "[secret] [secret] [secret]"
    assert redact("canary-2 canary-5 english") == "canary-2 canary-5 english"


@pytest.mark.parametrize(
    "entry",
    ["api_key: [hunter-22]", "api_key: 'hunter-22", "api_key:hunter-22", "timeout: '${PLAIN}'"],
)
def test_an_error_does_not_echo_a_secret(load, monkeypatch, entry):
    monkeypatch.setenv("PLAIN", "hunter-22")
    with pytest.raises(InputError) as caught:
        load(f"models: {{a: {{{MODEL}, {entry}}}}}")
    assert "hunter" not in str(caught.value)


def test_a_digest_follows_the_rule_and_not_the_connection(load):
    def digest(model=MODEL, text="Be kind."):
        job = load(
            f"rules: [{{id: r, type: judge, text: {text}}}]\njudges: {{default: {{{model}}}}}"
        )
        return job.rule_digests["r"]

    assert digest() == digest(MODEL.replace(":9", ":10") + ", api_key: other-key, timeout: 5")
    assert len({digest(), digest(text="Be brief."), digest(MODEL + "2")}) == 3


def test_rules_and_judges_load_without_the_target_or_seeds(write):
    config = load_config(
        write(
            "seeds: gone.csv\ntarget: {type: python, call: '${FISSURE_UNSET}'}\n"
            f"rules: [Never swear.]\njudges: {{default: {{{MODEL}}}}}"
        )
    )
    assert config.rules()[0].judge is config.judges()["default"]


def test_arguments_take_plain_objects_and_config_forms_alike():
    def polite(case, reply):
        return True

    job = job_from_arguments(
        target=str.upper,
        seeds=(text for text in ["Hi", {"input": "Yo", "label": 1}, "Hi"]),
        rules=[
            polite,
            lambda case, reply: 1.0,
            {"type": "contains", "value": "${HOME}"},
            {"type": "contains", "value": "b"},
            Rule("kind", text="Be kind."),
        ],
        judges={"default": {"type": "openai", "base_url": "http://127.0.0.1:9", "model": "m"}},
        operators=["typos"],
        budget=500,
        search={"random_seed": 3},
        guard=None,
    )
    assert job.target.call is str.upper
    assert [rule.id for rule in job.rules] == ["polite", "rule-2", "contains", "contains-2", "kind"]
    assert job.rules[2].check.value == "${HOME}"
    assert (len(job.seeds), job.budget, job.search.random_seed) == (2, Budget(500), 3)
    assert "seed 3 repeats seed 1" in job.warnings[0]
    with pytest.raises(InputError, match="seeds: this is not a file"):
        job_from_arguments(target=str.upper, seeds="Where is it?", rules=[polite])


def test_a_judge_of_the_target_s_own_family_is_warned_of(load):
    job = load(f"target: {{{MODEL}}}\nrules: [Be kind.]\njudges: {{default: {{{MODEL}}}}}")
    assert "same model family" in job.warnings[0]


def test_guards_studies_and_calibration_are_read(load):
    job = load(
        f"models: {{default: {{{MODEL}}}}}\nguard: {{protect: Visa, rewrites: {{type: judge}}}}\n"
        "studies: [fairness]\nrequire_exercised: yes"
    )
    assert list(job.guard.protect) == ["Visa"]
    assert type(job.rewrite_guard).__name__ == "JudgeGuard"
    assert ([study.name for study in job.studies], job.require_exercised) == (["fairness"], True)
    with pytest.raises(InputError, match=r"line 1, calibration: .*gone\.json"):
        load("calibration: gone.json")


@pytest.mark.parametrize(
    ("labelled", "other_rule", "words"),
    [(2, ", responds", None), (7, ", responds", "1 of 8 seeds"), (2, "", "6 of 8 seeds")],
)
def test_empty_cells_draw_a_warning_only_where_they_look_like_a_slip(
    load, labelled, other_rule, words
):
    seeds = [{"input": f"Hi {n}", "label": "a" if n < labelled else ""} for n in range(8)]
    job = load(f"seeds: {seeds}\nrules: [{{type: equals, seed_field: label}}{other_rule}]")
    assert [words in warning for warning in job.warnings] == ([True] if words else [])
