"""Writing a run file, through one connection."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from fissure._files.writing import is_locked, locked
from fissure._run.runfile import TABLES, RunFile, connect
from fissure._types.cases import Seed
from fissure._types.errors import InputError, StorageError
from fissure._types.records import dump

_Rows = Mapping[str, Sequence[tuple[Any, ...]]]
_PATIENCE = 0.3
_SIDE_FILES = ("-wal", "-shm", "-journal")


class Store(RunFile):
    """Writes join the open transaction."""

    def __init__(self, database: sqlite3.Connection, path: Path | None) -> None:
        super().__init__(database, path)
        self._held = ExitStack()
        self._is_ours = False
        self._failure: StorageError | None = None

    @classmethod
    def create(
        cls,
        path: Path | None,
        overwrite: bool,
        meta: Mapping[str, Any],
        seeds: Sequence[Seed],
        **rows: Sequence[tuple[Any, ...]],
    ) -> Store:
        """The file appears only once it holds `meta`, `seeds` and any `rows` of its other tables.

        With no path, SQLite keeps the run in a temporary file of its own.
        """
        rows["meta"] = [(name, dump(value)) for name, value in meta.items()]
        rows["seeds"] = [*enumerate(map(dump, seeds))]
        if path is None:
            return cls._filled("", None, rows)
        draft = path.with_name(f"{path.name[:100]}-{uuid4().hex[:8]}")
        try:
            _require_free(path, overwrite)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(exist_ok=False)
            cls._filled(draft, path, rows).close()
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
    def _filled(cls, file: Path | str, path: Path | None, rows: _Rows) -> Store:
        store = cls(sqlite3.connect(file, isolation_level=None, check_same_thread=False), path)
        try:
            with store.closed_on_error():
                for statement in TABLES.split(";\n"):
                    store.write(statement)
                for table, its_rows in rows.items():
                    for row in its_rows:
                        marks = ", ".join("?" * len(row))
                        store.write(f"INSERT INTO {table} VALUES ({marks})", *row)
                store.commit()
        except StorageError as error:
            where = path or "The temporary run file"
            raise StorageError(f"{where} cannot be written. Is the disk full?") from error
        return store

    @classmethod
    def reopen(cls, path: Path) -> Store:
        """Keeps every other writer out until it is closed. Readers may come and go."""
        with cls(connect(path), path).closed_on_error() as store:
            store._held.enter_context(locked(path, _PATIENCE))
            store.require_sound()
            store._execute("PRAGMA journal_mode = WAL")
            store._execute("PRAGMA synchronous = FULL")
            store._is_ours = True
            return store

    def write(self, statement: str, *values: Any) -> None:
        if not self._database.in_transaction:
            self._execute("BEGIN")
        self._execute(statement, values)

    def put(self, name: str, value: Any) -> None:
        self.write("INSERT OR REPLACE INTO meta VALUES (?, ?)", name, dump(value))

    def commit(self) -> None:
        if self._database.in_transaction:
            self._execute("COMMIT")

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
            if self._is_ours:
                self._database.execute("PRAGMA journal_mode = DELETE")
        super().close()
        self._held.close()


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
        connect(path).close()
        if is_locked(path):
            raise InputError(f"{path} is in use by another fissure process.")


def _publish(draft: Path, path: Path, overwrite: bool) -> None:
    _require_free(path, overwrite)
    for suffix in _SIDE_FILES:  # an earlier run's log must not be applied to this one
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    if not overwrite:
        # Unlike a rename, a link fails if another run got there first. Some file systems have none.
        with suppress(OSError):
            os.link(draft, path)
            return
        _require_free(path, overwrite)
    draft.replace(path)
