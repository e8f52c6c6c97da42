"""Writing a file whole or not at all, and keeping two writers apart."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from fissure._types.errors import InputError


def json_line(value: object) -> str:
    """JSON for people to edit. Only what an editor would hide, drop or break at is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def write_file(path: Path, data: bytes) -> None:
    """A failed write leaves the old file. A device or a pipe is written as it is."""
    draft = None
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        real = path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        draft = real.with_name(f".{real.name[:100]}.{uuid4().hex[:8]}")
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        with suppress(OSError):
            # Such as a file that is mounted by itself, or lies in a read-only folder.
            if error.errno in (errno.EBUSY, errno.EACCES, errno.EROFS) and path.is_file():
                path.write_bytes(data)
                return
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        if draft:
            with suppress(OSError):
                draft.unlink()


def _lock_file(path: Path) -> Path:
    return Path(f"{path.resolve()}.lock")


@contextmanager
def locked(path: Path, patience: float) -> Iterator[None]:
    """Holds `path` against other fissure processes, by a file beside it that goes afterwards."""
    import filelock

    lock = filelock.FileLock(_lock_file(path), timeout=patience, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{path} is in use by another fissure process.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    try:
        yield
    finally:
        # Removed while it is held: filelock starts over on finding that its file has gone.
        with suppress(OSError):
            _lock_file(path).unlink()
        lock.release()


def is_locked(path: Path) -> bool:
    if not _lock_file(path).exists():
        return False
    try:
        with locked(path, patience=0):
            return False
    except InputError:
        return os.access(_lock_file(path), os.W_OK)
