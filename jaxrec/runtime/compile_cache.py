"""Keeps compiled programs on disk between processes, with JAX's persistent cache.

JAX has one such cache for a whole process. jaxrec borrows it while it works, unless the user has set it up.
"""

import math
import os
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
lazy from compression import zstd

lazy import jax
lazy from jax.experimental.compilation_cache import compilation_cache

from jaxrec.core.files import cache_folder, sync

LIMIT_BYTES = 500_000_000
WORTH_KEEPING_SECONDS = 0.1  # of compiling; JAX's own threshold of 1 s would leave out most of our programs

_lock = threading.Lock()
_loans: list[ExitStack] = []  # holds the means to give the cache back, while it is borrowed
_users = 0  # open `enabled` blocks, on all threads


@contextmanager
def enabled() -> Iterator[None]:
    """Caches what is compiled inside. Blocks may nest or overlap: the last to end gives the cache back."""
    global _users
    try:
        with _lock:
            _users += 1
            config = jax.config.values
            if config["jax_compilation_cache_dir"] is None and config["jax_enable_compilation_cache"]:
                _borrow(cache_folder() / "programs")
        yield
    finally:
        with _lock:
            _users -= 1
            while _loans and not _users:
                _loans.pop().close()


@contextmanager
def paused() -> Iterator[None]:
    """Keeps what is compiled inside out of jaxrec's cache. It is for a user's code that a verb calls."""
    with ExitStack() as stack:
        if _loans:
            stack.enter_context(_option("jax_persistent_cache_min_compile_time_secs", math.inf))
        yield


def tidy(folder: Path) -> None:
    """Deletes entries that were cut short, and the least recently used ones beyond the limit.

    JAX writes an entry in place and never replaces one, so a killed writer would spoil it for good.
    JAX's own size limit is not used: it finds no entries in a folder with `[` in its path.
    """
    stamp = folder / "checked"  # dated so that every entry older than it is whole and on the disk
    checked = stamp.stat().st_mtime if stamp.exists() else 0
    started = time.time() - 2  # some disks round a file's time down by that much
    entries = {}
    for path in folder.glob("*-cache"):
        with suppress(FileNotFoundError):  # another process may be tidying too
            status = path.stat()
            if status.st_ctime >= checked:
                try:
                    zstd.decompress(path.read_bytes())
                except zstd.ZstdError:
                    path.unlink()
                    continue
                sync(path)
            entries[path] = status
    total = 0
    for path in sorted(entries, key=lambda x: max(entries[x].st_atime, entries[x].st_mtime), reverse=True):
        total += entries[path].st_size
        if total > LIMIT_BYTES:
            path.unlink(missing_ok=True)
    stamp.touch()
    os.utime(stamp, (started, started))


def _borrow(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tidy(folder)
    except OSError as error:
        message = f"Compiled programs cannot be kept in {folder}: {error.strerror}. Set JAXREC_CACHE."
        warnings.warn(message, stacklevel=1)
        return
    loan = ExitStack()
    _loans.append(loan)
    loan.callback(_tidy_if_possible, folder)
    loan.callback(compilation_cache.reset_cache)  # or JAX would go on using the folder that it has opened
    loan.enter_context(_option("jax_compilation_cache_dir", str(folder)))
    loan.enter_context(_option("jax_persistent_cache_min_compile_time_secs", WORTH_KEEPING_SECONDS))
    compilation_cache.reset_cache()


def _tidy_if_possible(folder: Path) -> None:
    with suppress(OSError):  # the cache may be deleted at any time, and the verb's work is done
        tidy(folder)


@contextmanager
def _option(name: str, value: Any) -> Iterator[None]:
    """Sets one of JAX's options for all threads, since programs are compiled on several."""
    before = jax.config.values[name]
    jax.config.update(name, value)
    try:
        yield
    finally:
        if jax.config.values[name] == value:  # otherwise the user has made a choice meanwhile
            jax.config.update(name, before)
