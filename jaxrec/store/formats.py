"""The two kinds of stored file: JSON with a format version, and arrays named by their place in a pytree.

Neither can hold code, so opening a stranger's run or simulator executes nothing.
"""

import json
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrec.core.errors import UserError
from jaxrec.core.files import staged

FORMAT = 1  # of simulators, runs and checkpoints; raising it needs a migration and a test of it


def write_json(path: Path, content: dict[str, Any]) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT} | content, indent=1), encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        check_format(content.pop("format"), path)
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is missing or damaged ({error}).") from error
    return content


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, and this jaxrec reads up to {FORMAT}. Upgrade jaxrec.")


def named_leaves(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def require_storable(tree: Any) -> None:
    for name, leaf in named_leaves(tree).items():
        if not (isinstance(leaf.dtype, np.dtype) and leaf.dtype.kind in "biuf"):
            raise UserError(f"{name} cannot be stored as {leaf.dtype}. Keep float32, or a key's key_data.")


def fill(like: Any, arrays: dict[str, np.ndarray], path: Path, lead: tuple[int, ...] = ()) -> Any:
    """`like` with its leaves replaced by `arrays`, which were read from `path` and have extra `lead` axes."""
    wanted = named_leaves(like)
    for name, leaf in wanted.items():
        if name not in arrays or arrays[name].shape != (*lead, *leaf.shape):
            raise UserError(f"{path} does not fit these settings: {name} is missing or has another shape.")
    return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in wanted])


def write_arrays(path: Path, tree: Any) -> None:
    with staged(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **named_leaves(tree))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is missing or damaged ({error}).") from error
