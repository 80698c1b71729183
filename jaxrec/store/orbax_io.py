"""Named host arrays in an Orbax folder, at any path, by one process alone.

Orbax reads `*?[]` in a path as a pattern and `\\` as a separator, and then loses data without a word.
So it never sees the real path, only links to it from a temporary folder with a plain name.
"""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
lazy from orbax import checkpoint as ocp
lazy from orbax.checkpoint import v1 as orbax


class MetadataError(Exception):
    """A file that every checkpoint has is missing or spoilt."""


def write(path: Path, arrays: dict[str, Any], about: dict[str, Any]) -> None:
    """Only process 0 may call this."""
    with _plain_folder() as plain:
        (plain / "link").symlink_to(path.absolute().parent)
        _call(_save, plain / "link" / path.name, arrays, about)


def read_about(path: Path) -> Any:
    with _linked(path) as view:
        return _call(lambda: orbax.metadata(view).custom_metadata)


def read_arrays(path: Path) -> dict[str, Any]:
    with _linked(path) as view:
        return dict(_call(lambda: orbax.load(view)))


def _save(path: Path, arrays: dict[str, Any], about: dict[str, Any]) -> None:
    """Not `v1.save`, which waits for every process of a cluster to call it with the same path."""
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    handler = ocp.PyTreeCheckpointHandler(
        use_zarr3=True, use_compression=False, multiprocessing_options=alone
    )
    with ocp.Checkpointer(handler, multiprocessing_options=alone) as checkpointer:
        checkpointer.save(path, arrays, custom_metadata=about)


@contextmanager
def _linked(path: Path) -> Iterator[Path]:
    """A stand-in for the checkpoint at `path`, with a link for each file."""
    with _plain_folder() as plain:
        view = plain / path.name
        _link_files(path.absolute(), view)
        _require_metadata(view)
        # Under a path with `[`, jaxrec 0.1 saved the arrays but not the index of all processes' parts.
        # Process 0 wrote every array, so its own index serves.
        for part in view.glob("*/ocdbt.process_0"):
            if not (part.parent / "manifest.ocdbt").exists():
                _link_files(part, part.parent)
        yield view


def _require_metadata(path: Path) -> None:
    """Orbax passes over a missing or cut file of metadata, and then fails in a way that hides the cause."""
    for pattern in ("_CHECKPOINT_METADATA", "**/_METADATA"):
        try:
            json.loads(next(path.glob(pattern)).read_bytes())
        except (StopIteration, ValueError) as error:
            raise MetadataError(f"its {Path(pattern).name} is missing or is not JSON") from error


def _link_files(source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for entry in list(source.iterdir()):
        if entry.is_dir():
            _link_files(entry, target / entry.name)
        else:
            (target / entry.name).symlink_to(entry)


@contextmanager
def _plain_folder() -> Iterator[Path]:
    usual = tempfile.gettempdir()
    parent = usual if re.fullmatch(r"[\w/ -]+", usual) else "/tmp"
    with tempfile.TemporaryDirectory(prefix="jaxrec-", dir=parent) as folder:
        yield Path(folder)


def _call[T](action: Callable[..., T], *arguments: Any) -> T:
    """Runs a call of Orbax that waits for no other process of a cluster."""

    def run() -> T:
        me = jax.process_index()
        alone = orbax.options.MultiprocessingOptions(primary_host=me, active_processes={me})
        with orbax.Context(multiprocessing_options=alone):
            return action(*arguments)

    # On a thread, so that Ctrl-C waits for it. Otherwise Orbax would write on while we clear up after it.
    with _quiet(), ThreadPoolExecutor(1) as thread:
        return thread.submit(run).result()


@contextmanager
def _quiet() -> Iterator[None]:
    """Orbax logs a traceback for each error that it also raises, and sets up logging if nobody has yet."""
    logger, placeholder = logging.getLogger("absl"), logging.NullHandler()

    def drop(_: logging.LogRecord) -> bool:
        return False

    logger.addFilter(drop)
    logging.root.addHandler(placeholder)
    try:
        yield
    finally:
        logging.root.removeHandler(placeholder)
        logger.removeFilter(drop)
