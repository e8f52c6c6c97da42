"""Writing a run file: one connection, and commits shared by all who wait for one."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import anyio.lowlevel

from fissure._run.runfile import TABLES, RunFile, connect, stored
from fissure._types.errors import InputError, StorageError

_SIDE_FILES = ("-wal", "-shm", "-journal")


class Store(RunFile):
    """Writes join the open transaction. `before_commit` adds what must land with them."""

    def __init__(self, database: sqlite3.Connection, path: Path | None) -> None:
        super().__init__(database, path)
        self.before_commit: list[Callable[[], None]] = []
        self._commits = 0
        self._failure: StorageError | None = None

    @classmethod
    def create(cls, path: Path | None, overwrite: bool, fill: Callable[[Store], None]) -> Store:
        """The file appears only once `fill` has written it, so any run file can be resumed.

        With no path, SQLite keeps the run in a temporary file of its own.
        """
        if path is None:
            return cls._filled("", None, fill)
        draft = path.with_name(f"{path.name[:100]}-{uuid4().hex[:8]}")
        try:
            _require_free(path, overwrite)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(exist_ok=False)
            cls._filled(draft, path, fill).close()
            _publish(draft, path, overwrite)
        except FileExistsError:
            _require_free(path, overwrite=False)
            raise InputError(f"{path}: its folder is a file.") from None
        except OSError as error:
            raise InputError(f"{path}: cannot write a run file here: {error.strerror}.") from None
        finally:
            for suffix in ("", *_SIDE_FILES):
                with suppress(OSError):
                    Path(f"{draft}{suffix}").unlink()
        return cls.reopen(path)

    @classmethod
    def _filled(cls, file: Path | str, path: Path | None, fill: Callable[[Store], None]) -> Store:
        store = cls(sqlite3.connect(file, isolation_level=None, check_same_thread=False), path)
        try:
            store._execute("BEGIN")
            for statement in TABLES.split(";\n"):
                store._execute(statement)
            fill(store)
            store.commit()
        except BaseException as error:
            store.close()
            if isinstance(error, StorageError):
                where = path or "The temporary run file"
                raise StorageError(f"{where} cannot be written. Is the disk full?") from error
            raise
        return store

    @classmethod
    def reopen(cls, path: Path) -> Store:
        store = cls(connect(path, writable=True), path)
        try:
            store._execute("PRAGMA journal_mode = WAL")
            store._execute("PRAGMA synchronous = FULL")
        except BaseException:
            store.close()
            raise
        return store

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


def _require_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'run.fissure'}.")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} already exists. Go on with it by  fissure resume {path},  choose another "
            "name, or replace it with --overwrite (in Python, overwrite=True)."
        )
    if path.exists() and (path.stat().st_size or not path.is_file()):
        # Refuses a live run, and a file that is something else altogether.
        connect(path, writable=True).close()


def _publish(draft: Path, path: Path, overwrite: bool) -> None:
    _require_free(path, overwrite)
    for suffix in _SIDE_FILES:  # an earlier run's log must not be applied to this one
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    if not overwrite:
        try:
            os.link(draft, path)  # unlike a rename, it fails if another run got there first
            return
        except FileExistsError:
            raise
        except OSError:  # a file system without links
            pass
    draft.replace(path)
