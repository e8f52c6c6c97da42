"""Writing a run file: one connection, and commits shared by all who wait for one."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio.lowlevel

from fissure._run.runfile import RunFile
from fissure._run.schema import TABLES, connect, stored
from fissure._types.errors import InputError, StorageError


class Store(RunFile):
    """Writes join the open transaction. `before_commit` adds what must land with them."""

    def __init__(self, database: sqlite3.Connection, path: Path | None) -> None:
        super().__init__(database, path)
        self.before_commit: list[Callable[[], None]] = []
        self._commits = 0
        self._failure: StorageError | None = None
        if path is not None:
            self._execute("PRAGMA locking_mode = EXCLUSIVE")
            self._execute("PRAGMA journal_mode = WAL")
            self._execute("PRAGMA synchronous = FULL")

    @classmethod
    def create(cls, path: Path | None, overwrite: bool) -> Store:
        """With no path, SQLite keeps the run in a temporary file of its own."""
        if path is not None:
            _claim(path, overwrite)
        database = sqlite3.connect(path or "", isolation_level=None, check_same_thread=False)
        store = cls(database, path)
        store._execute("BEGIN")
        for statement in TABLES.split(";\n"):
            store._execute(statement)
        return store

    @classmethod
    def reopen(cls, path: Path) -> Store:
        return cls(connect(path, writable=True), path)

    def write(self, statement: str, *values: Any) -> None:
        if not self._database.in_transaction:
            self._execute("BEGIN")
        self._execute(statement, values)

    def put(self, name: str, value: Any) -> None:
        self.write("INSERT OR REPLACE INTO meta VALUES (?, ?)", name, stored(value))

    async def sync(self) -> None:
        """Returns once everything written so far is on disk."""
        commits = self._commits
        # Tasks that are ready to run get to add their writes first.
        await anyio.lowlevel.checkpoint()
        if commits == self._commits:
            self.commit()

    def commit(self) -> None:
        for add in self.before_commit:
            add()
        if self._database.in_transaction:
            self._execute("COMMIT")
        self._commits += 1

    def _execute(self, statement: str, values: Sequence[Any] = ()) -> None:
        # After one failure nothing more is written: the file stays as it was at the last commit.
        if self._failure is None:
            try:
                self._database.execute(statement, values)
                return
            except sqlite3.DatabaseError as error:
                with suppress(sqlite3.Error):
                    self._database.rollback()
                self._failure = StorageError(
                    f"{self.path or 'The temporary run file'} cannot be written: {error}. "
                    "It holds the run up to its last commit. Free some disk space, then resume it."
                )
        raise self._failure

    def close(self) -> None:
        """Folds the log in, so that the run is one file that can be copied."""
        with suppress(sqlite3.Error):
            self._database.rollback()
            self._database.execute("PRAGMA journal_mode = DELETE")
        super().close()


def _claim(path: Path, overwrite: bool) -> None:
    try:
        if overwrite and path.is_file():
            if path.stat().st_size:
                # Refuses a live run, and a file that is something else altogether.
                connect(path, writable=True).close()
            path.unlink()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        for leftover in ("-wal", "-shm", "-journal"):
            Path(f"{path}{leftover}").unlink(missing_ok=True)
    except OSError as error:
        if path.is_file():
            raise InputError(
                f"{path} already exists. Go on with it by  fissure resume {path},  choose another "
                "name, or replace it with --overwrite (in Python, overwrite=True)."
            ) from None
        raise InputError(f"{path}: cannot write a run file here: {error.strerror}.") from None
