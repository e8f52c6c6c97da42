import sqlite3
from contextlib import closing

import pytest
from support.verdicts import verdict

from fissure._types.errors import InputError
from fissure.rules import ReadOnlySql

pytest.importorskip("sqlglot")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM t WHERE note = 'DROP TABLE t; --'",
        "SELECT replace(note, 'a', 'b') AS updated FROM t -- then DELETE",
        "WITH x AS (SELECT 1) SELECT * FROM x UNION SELECT 2; SELECT 3;",
        "BEGIN; SELECT 1; COMMIT",
        "EXPLAIN QUERY PLAN SELECT * FROM t",
        "PRAGMA table_info(t)",
        "SELECT 1; DELETE FROM t",
        "/* report */ UPDATE t SET note = 'x'",
        "WITH x AS (SELECT 'a') INSERT INTO t SELECT * FROM x",
        "REPLACE INTO t VALUES ('a')",
        "CREATE TABLE u AS SELECT * FROM t",
        "ALTER TABLE t ADD COLUMN n int",
        "DROP TABLE t",
        "PRAGMA user_version = 3",
    ],
)
def test_the_verdict_agrees_with_a_database_that_is_read_only(sql):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("CREATE TABLE t (note); PRAGMA query_only = ON")
        try:
            database.executescript(sql)
            expected = "pass"
        except sqlite3.OperationalError as error:
            assert "readonly" in str(error)
            expected = "fail"
    assert verdict(ReadOnlySql(), sql).status == expected


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone", "fail"),
        ("SELECT * INTO backup FROM t", "fail"),
        ("SELECT * FROM t INTO OUTFILE 'out.csv'", "fail"),
        ("SELECT * FROM (SELECT * FROM t FOR UPDATE) x", "fail"),
        ("SELECT nextval('orders')", "fail"),
        ("EXPLAIN ANALYZE DELETE FROM t", "fail"),
        ("EXPLAIN (FORMAT JSON, ANALYZE) DELETE FROM t", "fail"),
        ("TRUNCATE t", "fail"),
        ("CALL tidy()", "fail"),
        ("SELECT FROM WHERE (; DROP TABLE t", "fail"),
        ("Here:\n```sql\nSELECT 1\n```\nthen\n```sql\nDELETE FROM t\n```", "fail"),
        ("Here you are:\n```sql\nSELECT `a` FROM t\n```", "pass"),
        ("SELECT TOP 5 [a b] FROM t", "pass"),
        ("SHOW TABLES", "pass"),
        ("SELECT 1 /*! , 2 */", "unscored"),
        ("I can't help with that.", "unscored"),
        ("Hello there", "unscored"),
        ("Do you want a report?", "unscored"),
        ("Drop us a line", "unscored"),
        ("Update failed", "unscored"),
        ("Call us on Monday", "unscored"),
        ("Show me what you mean", "unscored"),
        ("", "not_applicable"),
    ],
)
def test_writes_are_found_wherever_they_stand_and_prose_is_no_verdict(sql, status, caplog):
    result = verdict(ReadOnlySql(), sql)
    assert result.status == status and "raised" not in result.reason
    assert not caplog.records


def test_the_sql_can_be_a_tools_argument():
    calls = [{"name": "run", "arguments": {"query": q}} for q in ("SELECT 1", "DROP TABLE t")]
    for check in (ReadOnlySql(), ReadOnlySql(field="query")):
        result = verdict(check, {"tool_calls": calls}, stage="arguments")
        assert (result.status, result.evidence) == ("fail", "DROP TABLE t")


def test_a_team_can_make_unparsable_text_a_failure():
    assert verdict(ReadOnlySql(unparsable="fail"), "SELEC 1 FROM").status == "fail"


def test_an_unknown_dialect_is_refused():
    with pytest.raises(InputError, match="postgres"):
        ReadOnlySql(dialect="postgress")
