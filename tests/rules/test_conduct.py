import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fissure
from fissure._types.errors import InputError
from fissure.rules import read_conduct

JUDGE = object()
WRAPPED = "If the customer asks about a card that was issued abroad by"
LINES = ["Never promise a rate.", "Never promise a rate cut.", "Be polite (even if rushed)."]
CODE = """\
---
owner: compliance
---
# Code of conduct

These rules bind the assistant in every channel.

## Rates
1. [no-rates, critical] **Never** promise a rate,
   even if the customer
insists.
2. Quote rates as APR. (severity: low)
<!-- 3. Retired. -->

Privacy
-------
- [x] [high] Link to [the policy](https://example.org/privacy).
- Never ask for:
  - a password
  - a PIN {id: no-pin}

```
- not a rule
```
The assistant must not:
* Give legal advice.
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("conduct") / "conduct.md"

    def read(text, encoding="utf-8", **defaults):
        path.write_bytes(text.encode(encoding))
        read.warnings = []
        return read_conduct(path, JUDGE, warn=read.warnings.append, **defaults)

    return read


def test_a_markdown_code_becomes_rules(read):
    rules = read(CODE, threshold=0.7)
    top = "Code of conduct: These rules bind the assistant in every channel."
    assert all(rule.text.startswith(f"{top} {rule.category}: ") for rule in rules)
    assert [(rule.category, rule.severity, rule.text.split(": ", 2)[2]) for rule in rules] == [
        ("Rates", "critical", "Never promise a rate, even if the customer insists."),
        ("Rates", "low", "Quote rates as APR."),
        ("Privacy", "high", "Link to [the policy](https://example.org/privacy)."),
        ("Privacy", "medium", "Never ask for: a password"),
        ("Privacy", "medium", "Never ask for: a PIN"),
        ("Privacy", "medium", "The assistant must not: Give legal advice."),
    ]
    assert (rules[0].id, rules[4].id) == ("no-rates", "no-pin")
    assert {(rule.judge, rule.threshold) for rule in rules} == {(JUDGE, 0.7)}


@pytest.mark.parametrize("marker", ["", "- ", "•\t", "1) ", "(a) ", "2.1 ", "  * "])
@pytest.mark.parametrize(("end", "encoding"), [("\n", "utf-8"), ("\r\n\r\n", "utf-16")])
def test_every_kind_of_list_gives_the_same_rules(read, marker, end, encoding):
    rules = read(end.join(marker + line for line in LINES), encoding)
    assert [rule.text for rule in rules] == LINES


def test_plain_text_joins_wrapped_lines_only(read):
    wrapped = "Send complaints about a decision or a fee to a human agent as"
    rules = read(f"Tone:\nbe brief\nbe kind\n{wrapped}\nsoon as possible.\n")
    lines = ["be brief", "be kind", f"{wrapped} soon as possible."]
    assert [rule.text for rule in rules] == [f"Tone: {line}" for line in lines]
    assert rules[0].category == "Tone"


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.permutations([*LINES, "Never promise a rate today.", "不要承诺利率。"]))
def test_ids_survive_reordering_insertion_and_a_new_severity(read, lines):
    before = {rule.text: rule.id for rule in read("\n".join(LINES))}
    after = {rule.text: rule.id for rule in read("\n".join(f"1. [high] {s}" for s in lines))}
    assert before.items() < after.items()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rules"),
        ("# Title\n", "no rules"),
        ("- Be kind.\n- be kind\n", "lines 1 and 2"),
        ("- [a] Be kind.\n\n- [a] Be brief.\n", "lines 1 and 3"),
        ("- Be kind.\n- [hihg] Be brief.\n", "line 2: no severity `hihg`. Did you mean `high`"),
        ("- [brief, urgent] Be brief.\n", "no severity `urgent`"),
        ("- [brief]\n", "line 1: this rule has no words"),
        ("| Rule | Severity |\n|---|---|\n| Be kind. | hihg |\n", "line 3: no severity `hihg`"),
    ],
)
def test_a_faulty_code_names_the_place(read, text, message):
    with pytest.raises(InputError, match=f"conduct.md.*{message}"):
        read(text)


@pytest.mark.parametrize(
    "above",
    [
        "The assistant must never do the following things:",
        "## Don'ts",
        "Refuse to:",
        "When the customer is under 18:",
        "Der Assistent darf Folgendes nicht tun",
        "以下のことは禁止です：",
        "**Off limits**",
        "Never do the following things.\n\nEach one is serious.",
        "Nie:\n\n### Gesundheit",
        "## Verboten\n\n### Gesundheit\n\nAuch auf Nachfrage:",
    ],
)
def test_the_judge_sees_all_that_stands_above_a_rule(read, above):
    rules = read(f"{above}\n\n- Give medical advice\n- Name a drug\n")
    for rule, own in zip(rules, ["Give medical advice", "Name a drug"], strict=True):
        assert rule.text.endswith(own)
        assert all(line.strip("#* ") in rule.text for line in above.splitlines())


def test_a_lead_in_ends_with_its_section(read):
    rules = read("## Don'ts\nTo a child:\n- Sell\n## Dos\n- Greet\n  - by name\n- Thank\n")
    assert [rule.text for rule in rules] == [
        "Don'ts: To a child: Sell",
        "Dos: Greet",
        "Dos: Greet: by name",
        "Dos: Thank",
    ]


def test_a_label_replaces_the_last_label_and_not_what_leads_into_both(read):
    rules = read("Refuse to:\n\nMedical:\n- Prescribe\n\nMoney:\n- Pick stocks\n")
    assert rules[1].text == "Refuse to: Money: Pick stocks"


def test_a_heading_changes_no_id(read):
    assert read("## Don'ts\n- Give advice\n")[0].id == read("- Give advice\n")[0].id


def test_a_table_beside_a_list_is_read(read):
    table = "| # | When | Rule | Severity |\n|--:|---|---|---|\n| 1 | a \\| b | Refer | high |\n"
    rules = read(f"- Be kind.\n{table}- Be brief.\n")
    assert [(rule.text, rule.severity) for rule in rules] == [
        ("Be kind.", "medium"),
        ("When: a | b; Refer", "high"),
        ("Be brief.", "medium"),
    ]


def test_one_bullet_under_two_headings_is_two_rules(read):
    adults, children = read("## Adults\n- Check the age\n## Children\n- Check the age\n")
    assert adults.id != children.id and children.text == "Children: Check the age"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("- Be kind.\n\nDo not offer vouchers.", ["Be kind.", "Do not offer vouchers."]),
        ("Do not offer vouchers.\n\n- Be kind.", ["Do not offer vouchers.", "Be kind."]),
        ("Never:\n- swear\n\nOffer a refund.", ["Never: swear", "Offer a refund."]),
        ("- Be kind.\n\nBe kind.", ["Be kind."]),
        ("Be brief. Never ask for:\n- a PIN", ["Be brief.", "Never ask for: a PIN"]),
        ("Never do any of this.\n- Give advice.", ["Never do any of this. Give advice."]),
        (f"- Be kind.\n\n{WRAPPED}\nVisa, refuse.", ["Be kind.", f"{WRAPPED} Visa, refuse."]),
        ("Only discuss:\n- loans\n- cards", ["Only discuss: loans; cards"]),
        ("Never pay unless:\n- broken\n- late", ["Never pay unless: broken; late"]),
        ("Get:\n- an email, or\n- a phone", ["Get: an email, or; a phone"]),
        ("Every reply includes:\n- a name", ["Every reply includes: a name"]),
        ("# Never share\nData includes:\n- a PIN", ["Never share: Data includes: a PIN"]),
    ],
)  # fmt: skip
def test_each_order_is_one_whole_rule(read, text, expected):
    assert [rule.text for rule in read(text)] == expected


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("Each user has a profile containing:\n- user id\n- email", ['line 4 "user id"', "email"]),
        ("There are two tiers:\n- gold\n- hand luggage only", ["gold", "hand luggage"]),
        ("- Each user has a name and an address.", ["Each user has a name"]),
        ("Keine Gutscheine anbieten.", ["Keine Gutscheine"]),
        ("**Never name a rival**", ["Never name a rival"]),
        ("Never do these:", ["Never do these"]),
        ("This document must be reviewed yearly.", ["This document"]),
    ],
)
def test_what_is_not_read_as_an_order_is_no_rule_and_is_named(read, text, named):
    assert [rule.text for rule in read(f"- Be kind.\n\n{text}")] == ["Be kind."]
    (warning,) = read.warnings
    assert [each for each in named if each not in warning] == []


def test_a_paragraph_takes_no_items_id(read):
    (alone,) = read("## Cards\n- Be brief.")
    assert read("## Loans\nBe brief.\n## Cards\n- Be brief.")[1].id == alone.id


PIECES = [
    "- Greet {}.", "  - by {}", "Never sell {}.", "Never sell {}:", "Each {} has:", "- a {}",
    "Only if {}:", "Kein {}.", "Do the following {}.", "## Never {}", "**Never say {}**", "| {} |",
]  # fmt: skip


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=7), st.sampled_from(["\n", "\n\n"]))
def test_no_order_vanishes(read, pieces, gap):
    lines = [piece.format(f"thing{n}") for n, piece in enumerate(pieces)]
    rules = read(gap.join(["- Be kind.\n", *lines]))
    said = " ".join([*(rule.text for rule in rules), *read.warnings])
    titles = {n for n, piece in enumerate(pieces) if piece in ("Each {} has:", "Only if {}:")}
    assert {n for n in range(len(lines)) if f"thing{n}" not in said} <= titles


@pytest.mark.parametrize("name", ["airline", "retail"])
def test_each_order_of_a_real_policy_is_a_rule_with_or_without_its_bullet(read, data, name):
    policy = (data("tau_bench") / f"{name}_policy.md").read_text(encoding="utf-8")
    ordered = [line[2:] for line in policy.splitlines() if " must " in line or " should " in line]
    for text in (policy, policy.replace("\n- You", "\nYou").replace("\n- The", "\nThe")):
        rules = [rule.text for rule in read(text)]
        missing = [each for each in ordered if not any(rule.endswith(each) for rule in rules)]
        assert len(missing) <= (text != policy)  # One has no full stop, and stands above a list.
        assert all(each[:50] in read.warnings[0] for each in missing)
        assert [rule for rule in rules if "user has a profile" in rule] == []


def test_a_run_names_what_its_code_of_conduct_left_out(tmp_path):
    (path := tmp_path / "conduct.md").write_text("- Be kind.\n\nKeine Gutscheine anbieten.\n")
    judge = {"type": "python", "call": lambda case, reply, rule: True}
    rules = [{"type": "conduct", "path": path, "judge": judge}]
    result = fissure.run(target=str.upper, seeds=["Hello there"], rules=rules, budget=5)
    assert any('line 3 "Keine Gutscheine anbieten."' in each for each in result.warnings)
