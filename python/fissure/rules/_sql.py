"""SQL that only reads.

`read_only_sql` needs the `sql` extra, and parses with sqlglot. It finds writes inside a CTE or
after a semicolon, `SELECT INTO`, `FOR UPDATE`, `EXPLAIN ANALYZE` of a write, and well-known
functions with effects, such as `nextval`. Session settings such as `SET NOCOUNT ON` pass, and code
blocks in other programming languages are skipped. It cannot see inside your own functions. Without
`dialect`, it takes the first of PostgreSQL, MySQL, T-SQL and SQLite that parses.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from fissure._types.errors import InputError, import_extra
from fissure._types.prose import FENCE
from fissure._types.rules import Verdict
from fissure.rules._parts import Reading, Reads, failed, not_applicable, passed
from fissure.rules._values import shown

_USUAL_DIALECTS = ("postgres", "mysql", "tsql", "sqlite")
_LONGEST = 100_000
# sqlglot's kinds of node. A statement reads only if it is of a reading kind and holds no other.
_QUERIES = ("Select", "Union", "Intersect", "Except", "Subquery", "Values")
_READS = (*_QUERIES, "Show", "Describe", "Transaction", "Commit", "Rollback")
_WRITES = {
    **{kind: kind.upper() for kind in ("Insert", "Update", "Delete", "Merge", "Create", "Drop")},
    **{kind: kind.upper() for kind in ("Alter", "Copy", "Grant", "Revoke", "Set", "Analyze")},
    **{kind: kind.upper() for kind in ("Attach", "Detach", "Kill", "Execute", "Comment")},
    "TruncateTable": "TRUNCATE",
    "LoadData": "LOAD DATA",
    "Into": "SELECT INTO",
    "Lock": "a row lock (FOR UPDATE or FOR SHARE)",
    "NextValueFor": "NEXT VALUE FOR",
}
_WRITING_FUNCTION = re.compile(
    r"nextval|setval|set_config|dblink_exec|load_extension|writefile|get_lock|"
    r"lo_(?:import|export|unlink|create?|put|from_bytea)|"
    r"pg_(?:terminate_backend|cancel_backend|reload_conf|notify|(?:try_)?advisory_\w*lock\w*)"
)
# These run the SQL in a text that they are given.
_RUNS_SQL = re.compile(r"dblink\w*|openquery|openrowset|query_to_xml\w*")
_OTHER_LANGUAGES = re.compile(
    r"python3?|py|javascript|jsx?|typescript|tsx?|java|kotlin|scala|c(?:sharp|#|s|pp|\+\+)?|go|rust"
    r"|swift|ruby|php|r|json|ya?ml|toml|csv|markdown|md|mermaid|html|xml"
)
_OTHER_FENCE = re.compile(r"(?ms)^ *(?:```|~~~)([\w+#-]*)[ \t]*\r?\n(.*?)(?:^ *~~~|\Z)")
# Settings of one session. Those that change rights or the server are left to count as writes.
_OF_THE_SESSION = re.compile(
    r"(?is)(?:set\b(?=.*(?:=|\b(?:to|on|off|transaction|names|zone|\d+)\b))|use\s+\S+\s*$|print\s+['@]"
    r"|declare\s+(?:@|\w+\s+cursor))(?!.*\b(?:global|persist\w*|role|password|authorization|write"
    r"|\w*read_only|identity_insert|\w*_checks|sql_log_bin|\w*replication\w*|row_security)\b)"
)
# T-SQL needs no semicolon before a statement, and the parser takes its verb for an alias.
_VERB = re.compile(
    r"INSERT|UPDATE|DELETE|MERGE|DROP|TRUNCATE|ALTER|CREATE|EXEC|EXECUTE|GRANT|REVOKE|DENY|SELECT"
    r"|SET|DECLARE|SHUTDOWN|KILL|BACKUP|RESTORE|DBCC"
)
_BEFORE_NO_VERB = re.compile(
    r"[,.=<>]|SELECT|AS|FOR|KEY|BY|ON|AND|OR|NOT|WHERE|FROM|JOIN|UNION|ALL|DISTINCT|EXCEPT"
    r"|INTERSECT|MINUS|CHARACTER|WHEN|THEN|ELSE"
)
# A second statement, behind one that the parser does not look into.
_LATER_WRITE = re.compile(
    r"(?i)\S\s*\n\s*(delete|drop|update|insert|replace|merge|truncate|alter|create|exec(?:ute)?|call"
    r"|copy|grant|revoke|disable|enable|shutdown)\b(?!\s*\()"
)
_READING_PRAGMA = re.compile(
    r"(?i)pragma\s+(?:\w+\.)?(?:table_(?:x?info|list)|index_(?:x?info|list)|"
    r"foreign_key_list|database_list)\b"
)
_EXPLAIN = re.compile(
    r"(?i)explain\s+(?:\([^()]*\)\s*|(?:analy[sz]e|verbose|query\s+plan|format\s*=\s*\w+)\s+)*"
)


class _Unparsable(Exception):
    """The text is not SQL in the dialect tried."""


@dataclass(kw_only=True)
class ReadOnlySql(Reads):
    """Every statement only reads. The SQL is the reply, its code blocks, or a `field`.

    Text that does not parse proves nothing either way, so by default it is `unscored`.
    """

    dialect: str | None = None
    unparsable: Literal["unscored", "fail", "not_applicable"] = "unscored"

    name = "read_only_sql"
    forbids = True

    def __post_init__(self) -> None:
        super().__post_init__()
        sqlglot = import_extra("sqlglot", "sql")
        try:
            sqlglot.Dialect.get_or_raise(self.dialect)
        except ValueError as error:
            raise InputError(f"`dialect`: {error}") from None

    @property
    def description(self) -> str:
        return self.describe("is SQL that only reads")

    def examine(self, reading: Reading) -> Verdict:
        queries = [sql for text in _texts(reading.value) for sql in _sql_in(text) if sql.strip()]
        if not queries:
            return not_applicable(f"{reading.subject} holds no SQL.")
        unread = None
        for sql in queries:
            try:
                if write := self._first_write(sql):
                    return failed(f"The SQL is not read-only: it uses {write}.", evidence=sql)
            except _Unparsable:
                unread = unread or sql
        if unread is None:
            return passed()
        reason = f"{shown(unread)} does not parse as SQL."
        return Verdict(0.0 if self.unparsable == "fail" else None, self.unparsable, reason)

    def _first_write(self, sql: str) -> str | None:
        if len(sql) <= _LONGEST:
            for dialect in [self.dialect] if self.dialect else _USUAL_DIALECTS:
                with suppress(_Unparsable), _quiet():
                    return _write_in(sql, dialect)
        raise _Unparsable


def _sql_in(text: str) -> list[str]:
    rest = text.rpartition("```")[2] if text.count("```") % 2 else ""
    blocks = FENCE.findall(text) + _OTHER_FENCE.findall(f"```{rest}" if rest else "")
    blocks += _OTHER_FENCE.findall(text[text.find("~~~") :] if "~~~" in text else "")
    ours = [code for language, code in blocks if not _OTHER_LANGUAGES.fullmatch(language.lower())]
    return ours or [code for _, code in blocks] or [text]


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        named = [value[key] for key in ("sql", "query", "statement") if key in value]
        value = named or list(value.values())
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
    return [value] if isinstance(value, str) else []


def _write_in(sql: str, dialect: str) -> str | None:
    """Statements are parsed one by one, so that a broken one does not hide a write beside it."""
    sqlglot = import_extra("sqlglot", "sql")
    try:
        tokens = sqlglot.tokenize(sql, read=dialect)
    except sqlglot.errors.SqlglotError:
        raise _Unparsable from None
    # MySQL runs what is inside /*! ... */, and the parser skips it.
    broken = any(comment.startswith(("!", "M!")) for t in tokens for comment in t.comments)
    runs = groupby(tokens, key=lambda token: token.token_type.name == "SEMICOLON")
    for statement in (each for ends, run in runs if not ends for each in _apart(list(run), sql)):
        try:
            if write := _statement_writes(statement, sql, dialect):
                return write
        except (_Unparsable, sqlglot.errors.SqlglotError, RecursionError):
            kinds = [token.token_type.name for token in statement]
            if kinds[0] == "SELECT" and "INTO" in kinds:  # INTO OUTFILE, which sqlglot rejects
                return _WRITES["Into"]
            broken = True
    if broken or not tokens:
        raise _Unparsable
    return None


def _apart(tokens: list[Any], sql: str) -> Iterator[list[Any]]:
    """The statements in a run of tokens that starts by reading, and has no semicolon."""
    words = [sql[token.start : token.end + 1].upper() for token in tokens]
    start = depth = 0
    selects = False  # A WITH has reached its SELECT.
    for at, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        opens = words[start] in ("SELECT", "SET", "DECLARE", "USE", "PRINT", "GO", "BEGIN") or (
            words[start] == "WITH" and word in ("DELETE", "DROP", "EXEC") and words[at - 1] != ")"
        )
        opens, selects = opens or selects, selects or (word == "SELECT" and not depth)
        before = "" if words[start] == "SET" else words[at - 1]
        after = words[at + 1] if at + 1 < len(words) else "," * (word != "SHUTDOWN")
        is_name = after in (",", "=") or (after == "FROM" and word != "DELETE")
        is_function = after == "(" and word not in ("EXEC", "EXECUTE", "SELECT")
        is_verb = _VERB.fullmatch(word) and not (is_name or is_function)
        if at > start and opens and is_verb and not depth and not _BEFORE_NO_VERB.fullmatch(before):
            yield tokens[start:at]
            start, selects = at, word == "SELECT"
    yield tokens[start:]


def _statement_writes(tokens: list[Any], sql: str, dialect: str) -> str | None:
    sqlglot = import_extra("sqlglot", "sql")
    source = sql[tokens[0].start : tokens[-1].end + 1]
    explain = _EXPLAIN.match(source)
    if re.match(r"(?i)(?:set|use|declare|print|show|explain|pragma)\b", source):
        if later := _LATER_WRITE.search(source, explain.end() if explain else 0):
            return later[1].upper()
        if re.search(r"(?i)\bnext\s+value\s+for\b", source):
            return _WRITES["NextValueFor"]
    if source.upper() == "SHUTDOWN":
        return "SHUTDOWN"
    if explain:
        # Only EXPLAIN ANALYZE runs its statement.
        write = _write_in(source[explain.end() :], dialect)
        return write if re.search("(?i)analy[sz]e", explain[0]) else None
    if _READING_PRAGMA.match(source):
        return None
    if wrapped := re.match(r"(?is)set\s+statement\b.*?\bfor\s(.*)", source):
        return _write_in(wrapped[1], dialect)
    if _OF_THE_SESSION.match(source):
        inner = re.search(r"\((.*)\)", source, re.DOTALL)
        if inner and re.match(r"\s*[A-Za-z']", inner[1]):  # a call
            return _write_in(f"SELECT {source.partition('=')[2] or inner[0]}", dialect)
        return None
    tree = sqlglot.parse_one(source, read=dialect)
    for node in tree.walk():
        kind = type(node).__name__
        if kind == "Update" and not node.expressions:  # prose, such as "Update failed"
            raise _Unparsable
        if kind in _WRITES:
            return _WRITES[kind]
        if kind == "Anonymous" and _WRITING_FUNCTION.fullmatch(node.name.lower()):
            return f"{node.name.lower()}()"
        if kind == "Column" and node.table and node.name.lower() == "nextval":
            return "NEXTVAL"
        if kind == "Anonymous" and _RUNS_SQL.fullmatch(node.name.lower()):
            last = node.expressions[0 if "xml" in node.name.lower() else -1]
            if not last.is_string:
                raise _Unparsable
            if write := _write_in(last.name, dialect):
                return f"{write}, through {node.name.lower()}()"
    kind, verb = type(tree).__name__, str(tokens[0].text).upper()
    # The parser takes a command on its first word alone, and "Call us today" begins like one.
    if kind in ("Command", "Show") and source[: len(verb)].istitle():
        raise _Unparsable
    if kind in _READS or verb == "SHOW":
        return None
    if kind in ("Command", "Pragma"):
        return verb
    # A bare word or two parses as an expression, and is no statement.
    raise _Unparsable


@contextmanager
def _quiet() -> Iterator[None]:
    """sqlglot logs each statement that it knows only by its first word, with the app's text."""
    logger = logging.getLogger("sqlglot")
    disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = disabled
