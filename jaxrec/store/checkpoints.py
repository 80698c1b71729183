"""Full states of a wave, in Orbax folders. Arrays are stored whole, so any device count loads them."""

import logging
import textwrap
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
lazy from orbax.checkpoint import v1 as orbax

from jaxrec.core.errors import UserError
from jaxrec.core.files import remove
from jaxrec.runtime.cluster import is_leader
from jaxrec.store.formats import FORMAT, check_format, fill, named_leaves

# Orbax logs a traceback for each error that it also raises.
logging.getLogger("absl").setLevel(logging.CRITICAL)


def saved(folder: Path) -> list[int]:
    """The iterations with a complete checkpoint. Orbax renames a folder into place once it is whole."""
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def save(folder: Path, iteration: int, state: Any, keep: int) -> None:
    """Every process must call this. Older checkpoints go only once the new one is whole; `keep` remain."""
    arrays = {name: x for name, x in named_leaves(state).items() if x.size}  # Orbax refuses empty arrays
    about: Any = {"format": FORMAT, "checksum": _checksum(arrays)}
    plain = orbax.options.ArrayOptions(saving=orbax.options.ArrayOptions.Saving(use_compression=False))
    try:
        if iteration not in saved(folder):
            with orbax.Context(array_options=plain):
                orbax.save(_path(folder, iteration), arrays, custom_metadata=about)
    except Exception as error:  # a full disk surfaces as any of several types, from three libraries
        _prune(folder, None)
        spared = "Earlier ones are intact, so you can resume."
        raise UserError(f"Cannot write a checkpoint in {folder}: {_reason(error)}. {spared}") from error
    _prune(folder, keep)


def load(folder: Path, iteration: int, like: Any, runs: int) -> Any:
    """`like` is one run's state, as shapes."""
    path = _path(folder, iteration)
    before = max([0, *(earlier for earlier in saved(folder) if earlier < iteration)])
    advice = f"If you delete that folder, resuming trains again from iteration {before}."
    try:
        about: Any = orbax.metadata(path).custom_metadata
        version, checksum, arrays = about["format"], about["checksum"], dict(orbax.load(path))
    except MemoryError:
        raise
    except Exception as error:
        raise UserError(
            f"The checkpoint {path} is damaged or unreadable: {_reason(error)}. {advice}"
        ) from error
    check_format(version, path)
    if _checksum(arrays) != checksum:
        raise UserError(f"The checkpoint {path} is damaged: its checksum is wrong. {advice}")
    empty = {
        name: np.zeros((runs, *x.shape), x.dtype) for name, x in named_leaves(like).items() if not x.size
    }
    return fill(like, empty | jax.device_get(arrays), path, (runs,))


def _reason(error: Exception) -> str:
    """TensorStore buries the cause in pages of context."""
    if "No space left" in str(error):
        return "no space is left on the disk"
    return textwrap.shorten(str(error).split("[")[0] or repr(error), 200)


def _path(folder: Path, iteration: int) -> Path:
    return folder.resolve() / f"{iteration:09d}"


def _prune(folder: Path, keep: int | None) -> None:
    """Removes unfinished saves, and all but the last `keep` checkpoints."""
    if is_leader():
        for iteration in saved(folder)[:-keep] if keep else []:
            # Renamed first, so that half of one never stands under its name.
            _path(folder, iteration).rename(folder / f"old-{iteration}")
        for path in folder.glob("*"):
            if not path.name.isdecimal():
                remove(path)


def _checksum(arrays: dict[str, Any]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).data, total)
    return total
