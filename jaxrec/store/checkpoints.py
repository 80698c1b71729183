"""Full states of a wave, in Orbax folders. Arrays are stored whole, so any device count loads them."""

import re
import shutil
import textwrap
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrec.core.errors import UserError
from jaxrec.core.files import discard, numbered, staged
from jaxrec.core.trees import named_leaves
from jaxrec.store import orbax_io
from jaxrec.store.formats import FORMAT, StoredArrays, check_format

# TensorStore raises every failure as a ValueError, whose text starts with a status such as these.
DAMAGE = re.compile(r"DATA_LOSS|NOT_FOUND|OUT_OF_RANGE")


def saved(folder: Path) -> list[int]:
    """The iterations with a complete checkpoint. One gets its name only once it is whole."""
    return numbered(folder)


def save(folder: Path, iteration: int, state: Any, keep: int) -> None:
    """Older checkpoints go only once the new one is on the disk; `keep` remain. One process calls this."""
    arrays = {name: x for name, x in named_leaves(state).items() if x.size}  # Orbax refuses empty arrays
    if iteration not in saved(folder):
        with staged(_path(folder, iteration)) as draft:
            try:
                orbax_io.write(draft, arrays, {"format": FORMAT, "checksum": _checksum(arrays)})
            except Exception as error:  # a full disk surfaces as any of several types, from three libraries
                spared = "Earlier ones are intact, so you can resume."
                raise UserError(
                    f"Cannot write a checkpoint in {folder}: {_reason(error)}. {spared}"
                ) from error
    prune(folder, keep)


def prune(folder: Path, keep: int) -> None:
    """Deletes all but the last `keep` checkpoints, and nothing else that a user has put beside them."""
    for iteration in saved(folder)[::-1][keep:]:
        discard(_path(folder, iteration))
    for iteration in numbered(folder, ".orbax-checkpoint-tmp"):  # a save by jaxrec 0.1 that was killed
        shutil.rmtree(_path(folder, iteration).with_suffix(".orbax-checkpoint-tmp"))
    if not keep and folder.exists() and not any(folder.iterdir()):
        discard(folder)


def load(folder: Path, iteration: int, like: Any, runs: int) -> Any:
    """`like` is one run's state, as shapes."""
    path = _path(folder, iteration)
    try:
        about = orbax_io.read_about(path)
        check_format(about["format"], path)
        checksum, arrays = about["checksum"], orbax_io.read_arrays(path)
    except MemoryError, UserError:
        raise
    except Exception as error:
        if path.exists() and _is_damage(error):
            raise _damaged(folder, iteration, _reason(error)) from error
        raise UserError(
            f"Cannot read the checkpoint {path}: {_reason(error)}. It may well be intact, so keep it."
        ) from error
    if _checksum(arrays) != checksum:
        raise _damaged(folder, iteration, "its checksum is wrong")
    empty = {
        name: np.zeros((runs, *x.shape), x.dtype) for name, x in named_leaves(like).items() if not x.size
    }
    return StoredArrays(empty | jax.device_get(arrays), about["format"], path).fill(like, (runs,))


def _is_damage(error: Exception) -> bool:
    """Only known signs count: a lack of permission or memory, or a failing network, harms no checkpoint."""
    return isinstance(error, orbax_io.MetadataError) or bool(DAMAGE.match(str(error)))


def _damaged(folder: Path, iteration: int, reason: str) -> UserError:
    before = max([0, *(earlier for earlier in saved(folder) if earlier < iteration)])
    return UserError(
        f"The checkpoint {_path(folder, iteration)} is damaged: {reason}. "
        f"If you rename that folder, resuming trains again from iteration {before}."
    )


def _reason(error: Exception) -> str:
    """TensorStore buries the cause in pages of context."""
    if "No space left" in str(error):
        return "no space is left on the disk"
    return textwrap.shorten(str(error).split(" [")[0] or repr(error), 200).rstrip(".")


def _path(folder: Path, iteration: int) -> Path:
    return folder.absolute() / f"{iteration:09d}"


def _checksum(arrays: dict[str, Any]) -> int:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).data, total)
    return total
