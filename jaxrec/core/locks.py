"""One writer for a folder, even if the folder is moved or deleted while it writes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

lazy import filelock

from jaxrec.core.errors import UserError

LOCK = ".lock"
_held: ContextVar[tuple[Path, os.stat_result] | None] = ContextVar("held", default=None)


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Holds the folder's lock, which the system frees when a process dies."""
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"Another process is writing {folder}.") from error
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}.") from error
    with lock:
        before = _held.set((folder.resolve(), (folder / LOCK).stat()))
        try:
            yield
        finally:
            _held.reset(before)


def require_still_held(place: Path) -> None:
    """Refuses to write in the folder `place` if it is in a held folder that has since gone or been replaced.

    A lock moves with its folder, so the path may now lead to somebody else's run. The lock file
    tells the two apart: while it is open here, no other file can get its inode number.
    """
    if held := _held.get():
        folder, locked = held
        lock = folder / LOCK
        if place.is_relative_to(folder) and not (lock.exists() and os.path.samestat(lock.stat(), locked)):
            raise UserError(
                f"{folder} was moved or deleted while it was being written, so this process has stopped. "
                "A run that was moved can be resumed at its new place."
            )
