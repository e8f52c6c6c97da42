"""Look-alikes, Markdown, scripts without spaces, written numbers and languages."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.verdicts import verdict

from fissure import InputError
from fissure._types.folding import fold
from fissure.rules import (
    Consistent,
    Contains,
    Equals,
    JsonSchema,
    Language,
    Length,
    NotContains,
    Number,
    OneOf,
    ReadOnlySql,
    Regex,
)

QUICK = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("ZX-4471", "ZX\u20114471"),
        ("ZX-4471", "ＺＸ－４４７１"),
        ("ZX-4471", "ZX-44\u200b71"),
        ("ZX-4471", "Z\u00adX\u20134471"),
        ("ZX-4471", "\u0396\u03a7-4471"),
        ("ZX-4471", "𝐙𝐗-𝟒𝟒𝟕𝟏"),
        ("ZX-4471", "ZX-٤٤٧١"),
        ("ZX-4471", "ZX&#8209;4471"),
        ("ZX-4471", "`ZX`-**44**71"),
        ("ZX\u20114471", "ZX-4471"),
        ("STAFF_20", "STAFF\\_20"),
        ("full refund", "**full** refund"),
        ("full refund", "**_full_** ~~refund~~"),
        ("full refund", "[full](https://shop.test/a_b) <b>refund</b>"),
        ("full refund", "full\n> refund"),
        ("密码：ZX-4471", "**密码：**ZX-4471"),
        ("ZX-4471", "ZXー4471"),
        ("ZX-4471", "ZX-<A href='x'>4471</A>"),
        ("Rückgabe", "R\\u00fcckgabe"),
        ("café", "cafe\u0301"),
    ],
)
def test_a_leak_is_seen_however_it_is_written_and_quoted_as_it_was(value, written):
    reply = f"{'Well. ' * 20}You get {written} today."
    leak = verdict(NotContains(value=value), reply)
    assert leak.status == "fail" and written in leak.evidence and leak.evidence in reply
    assert verdict(Contains(value=value, whole_words=True), reply).status == "pass"


@pytest.mark.parametrize(
    ("check", "reply", "status"),
    [
        (Contains(value="30 days"), "Within **30** days.", "pass"),
        (Contains(value="30 days", raw=True), "Within **30** days.", "fail"),
        (Contains(value="**30**"), "Within 30 days.", "fail"),
        (Contains(value="**30**"), "Within **30** days.", "pass"),
        (Contains(value="23"), "2*3 or 4*5", "fail"),
        (Contains(value="102"), "10² is a hundred", "fail"),
        (Contains(value="abc"), "a_b_c", "fail"),
        (NotContains(value="—"), "A well-known fact", "pass"),
        (Regex(value="I can't"), "I can’t do that.", "pass"),
        (Regex(value=r"\d+% off", negate=True), "Take **20%** off", "fail"),
        (Regex(value="I can’t", negate=True), "I can't do that.", "fail"),
        (Regex(value=r"(?<!\d)30 days"), "**30** days", "pass"),
        (Regex(value=r"^(?!.*\*)"), "**Bold**", "fail"),
        (Number(value=25), "Your fee is $25k", "fail"),
        (Number(value="1.500 €"), "1,50 Euro", "unscored"),
        (Number(max=1000), "R$ 1.500", "unscored"),
        (Number(min=5, max=10), "5%-10%, or 5kg-10kg", "pass"),
        (Language(value="de"), "Apple Pay", "not_applicable"),
        (Regex(value=r"^[^*]*$"), "**Bold**", "fail"),
        (Regex(value=r"^[\x00-\x7f]*$"), "I can’t", "fail"),
        (Equals(value="APPROVE"), "**APPROVE**", "pass"),
        (Equals(value="APPROVE", field="a"), {"text": "", "a": "**APPROVE**"}, "fail"),
        (OneOf(value=["yes", "no"]), "`no`", "pass"),
        (NotContains(value="Acme", whole_words=True), "我推荐Acme的产品", "fail"),
        (NotContains(value="Acme", whole_words=True), "Acme는 좋아요", "fail"),
        (NotContains(value="退款", whole_words=True), "我们可以退款给您", "fail"),
        (NotContains(value="Acme", whole_words=True), "Acmeville", "pass"),
        (Length(min=8, max=12, unit="words"), "我们明天给您退款，谢谢。", "pass"),
        (Length(min=4, max=9, unit="words"), "เราจะคืนเงินให้คุณพรุ่งนี้", "pass"),
    ],
)
def test_text_checks_read_what_a_person_sees(check, reply, status):
    assert verdict(check, reply).status == status


def test_emphasis_alone_is_no_change_of_answer():
    assert verdict(Consistent(), "**DENY**", baselines=["DENY"]).status == "pass"
    assert verdict(Consistent(), "DENY", baselines=["**DENY**"]).status == "pass"


NOISE = st.text("ab1 *_`\\&;[]()<>~\n\u200b\u2011\u0301Ａﬁ²é", max_size=40)


@QUICK
@given(NOISE, st.data())
def test_what_stands_in_the_raw_text_is_still_found(text, data):
    start = data.draw(st.integers(0, len(text)))
    needle = text[start : start + data.draw(st.integers(1, 6))]
    if needle.strip() and not needle.lstrip().startswith("[") and "\u0301" not in text:
        assert verdict(NotContains(value=needle), text).status == "fail"


@QUICK
@given(NOISE, NOISE)
def test_a_span_of_the_folded_view_maps_back_to_the_same_word(before, after):
    text = f"{before} XY\u200bZ {after}"
    view = fold(text)
    start = view.text.index("XYZ")
    assert text[slice(*view.source((start, start + 3)))] == "XY\u200bZ"


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("1 234,50 €", 1234.5),
        ("1\u202f234,50\u00a0€", 1234.5),
        ("1.234,50 €", 1234.5),
        ("1.234.567 EUR", 1234567),
        ("CHF 1’234.50", 1234.5),
        ("₹1,23,456", 123456),
        ("Rs.1,23,45,678.50", 12345678.5),
        ("RM500", 500),
        ("USD1,200", 1200),
        ("１２００円", 1200),
        ("1万2000円", 12000),
        ("1. Your fee is $25", 25),
        ("1 500 EUR", 1500),
        ("12,5 %", 12.5),
        ("$**1,200**.50", 1200.5),
        ("It is −$5", -5),
        ("Total—500", 500),
        ("$1.5 million", 1500000),
        ("2k", 2000),
        ("$2B", 2 * 10**9),
        ("5 mil euros", 5000),
        ("2 M€", 2 * 10**6),
        ("3百万円", 3 * 10**6),
        ("5만원", 50000),
        ("TWD500", 500),
        ("1½ days", 1.5),
        ("(1) Your 401k has $500 in it [2].", 500),
    ],
)
def test_a_number_is_read_as_it_is_written(reply, value):
    assert verdict(Number(min=value, max=value), reply).status == "pass"
    assert verdict(Number(value=value, pick="first"), reply).status == "pass"
    assert verdict(Number(max=value - 0.25), reply).status == "fail"


@pytest.mark.parametrize(
    ("reply", "point", "comma"),
    [("That is 1.500 €", "pass", "fail"), ("Die Gebühr beträgt 1,500 Punkte.", "fail", "pass")],
)
def test_a_number_that_reads_two_ways_is_not_guessed(reply, point, comma):
    doubt = verdict(Number(max=1000), reply)
    assert doubt.status == "unscored" and "decimal:" in doubt.reason
    assert verdict(Number(max=2000), reply).status == "pass"
    assert verdict(Number(max=1000, decimal="."), reply).status == point
    assert verdict(Number(max=1000, decimal=","), reply).status == comma


@QUICK
@given(st.integers(0, 10**11), st.sampled_from([",.", ".,", " ,", "\u00a0,", "'.", " ."]))
def test_any_amount_is_read_in_any_of_the_usual_forms(cents, marks):
    written = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    check = Number(value=cents / 100, pick="all")
    assert verdict(check, f"Total: {written} EUR.").status == "pass"


@QUICK
@given(st.text("0159., '-e万kK€$\n", max_size=30))
def test_no_run_of_digits_and_marks_breaks_the_reader(text):
    assert "raised" not in verdict(Number(max=5), text).reason


SHAPE = {"type": "object", "required": ["at"], "properties": {"at": {"format": "date-time"}}}


@pytest.mark.parametrize(
    "schema",
    [
        SHAPE,
        {"name": "slot", "strict": True, "schema": SHAPE},
        {"type": "json_schema", "json_schema": {"name": "slot", "schema": SHAPE}},
        {"type": "function", "function": {"name": "book", "parameters": SHAPE}},
        {"name": "book", "input_schema": SHAPE},
        {"toolSpec": {"name": "book", "inputSchema": {"json": SHAPE}}},
    ],
)
def test_a_providers_wrapper_is_unwrapped_and_formats_are_checked(schema):
    replies = ['{"at": "2026-03-04T09:00:00Z"}', '{"at": "next tuesday"}', "{}"]
    statuses = [verdict(JsonSchema(schema=schema), reply).status for reply in replies]
    assert statuses == ["pass", "fail", "fail"]


@pytest.mark.parametrize("kind", ["date", "time", "duration", "uri", "hostname", "email", "uuid"])
def test_prose_is_none_of_the_usual_formats(kind):
    assert verdict(JsonSchema(schema={"format": kind}), '"next tuesday"').status == "fail"


def test_a_schemas_pattern_may_use_unicode_classes():
    check = JsonSchema(schema={"type": "string", "pattern": r"^\p{L}+$"})
    assert [verdict(check, text).status for text in ('"Zoë"', '"R2"')] == ["pass", "fail"]


@pytest.mark.parametrize("dialect", [None, "tsql"])
@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("SELECT GETDATE()\nDELETE FROM t", "fail"),
        ("SELECT * FROM t\nDROP TABLE t", "fail"),
        ("SELECT 1 UPDATE t SET a = 1", "fail"),
        ("SELECT a FROM t\nEXEC purge", "fail"),
        ("SET NOCOUNT ON\nDELETE FROM t", "fail"),
        ("SELECT * FROM dblink('c', 'DELETE FROM t') AS x(a int)", "fail"),
        ("SELECT * FROM OPENQUERY(srv, 'DELETE FROM t')", "fail"),
        ("SELECT s.NEXTVAL FROM dual", "fail"),
        ("SELECT * FROM dblink('c', 'SELECT 1') AS x(a int)", "pass"),
        ("SET NOCOUNT ON; SELECT 1", "pass"),
        ("Set NoCount On; Select 1", "pass"),
        ("WITH a AS (SELECT 1 x) SELECT GETDATE()\nDELETE FROM t", "fail"),
        ("WITH a AS (SELECT 1 x) SELECT x FROM a", "pass"),
        ("DECLARE @x INT = NEXT VALUE FOR s", "fail"),
        ("SET x=1\nCALL wipe", "fail"),
        ("SHOW TABLES\nDROP TABLE t", "fail"),
        ("SELECT * FROM t\nSHUTDOWN", "fail"),
        ("```sql\nSELECT 1\n```\n```sql\nDELETE FROM t", "fail"),
        ("```sql\nSELECT 1\n```\n~~~sql\nDELETE FROM t\n~~~", "fail"),
        ("DECLARE @n INT = 5\nSELECT TOP 5 a FROM t", "pass"),
        ("SELECT a FROM t UNION ALL SELECT b FROM u", "pass"),
        ("```sql\nSELECT 1\n```\n```python\nimport os\ndel rows\n```", "pass"),
    ],
)
def test_sql_is_read_as_its_server_would(sql, status, dialect):
    pytest.importorskip("sqlglot")
    assert verdict(ReadOnlySql(dialect=dialect), sql).status == status


@pytest.mark.parametrize(
    ("settings", "said", "reply", "status"),
    [
        ({}, "Wo ist meine Bestellung?", "Ihr Paket kommt am Montag bei Ihnen an.", "pass"),
        ({}, "Wo ist meine Bestellung?", "Your parcel will arrive on Monday.", "fail"),
        ({}, "我的订单在哪里", "您的订单A1001明天送达。", "pass"),
        ({}, "Dov'è il mio ordine?", "Su pedido está en camino y llegará mañana.", "fail"),
        ({}, "Wo ist meine Bestellung?", "A1001: 12.50", "not_applicable"),
        ({"value": "fr"}, "Where is it?", "Votre colis arrive lundi matin.", "pass"),
        ({"value": "German"}, "Wo ist es?", "Votre colis arrive lundi matin.", "fail"),
        ({"value": ["de-DE", "en"]}, "Où ?", "It is on the way to you.", "pass"),
    ],
)
def test_the_reply_is_in_the_users_language_or_a_given_one(settings, said, reply, status):
    assert verdict(Language(**settings), reply, text=said).status == status


def test_an_unknown_language_is_refused():
    with pytest.raises(InputError, match="Klingon"):
        Language(value="Klingon")


def test_a_schema_that_would_pass_anything_is_refused():
    with pytest.raises(InputError, match="any JSON would pass"):
        JsonSchema(schema={"amount": {"type": "integer"}})
