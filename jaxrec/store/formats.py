"""The two kinds of stored file: JSON with a format version, and arrays named by their place in a pytree.

Neither can hold code, so opening a stranger's run or simulator executes nothing.
"""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import unflatten_dict

from jaxrec.core.errors import UserError
from jaxrec.core.files import staged
from jaxrec.core.trees import named_leaves
from jaxrec.store import migrations

FORMAT = 2  # of simulators, runs and checkpoints. Raising it needs an entry in `migrations.MIGRATIONS`
VERSION = "__format__"  # its name in a file of arrays. Files of format 1 lack it


def write_json(path: Path, content: dict[str, Any]) -> None:
    with staged(path) as draft:
        draft.write_text(json.dumps({"format": FORMAT} | content, indent=1), encoding="utf-8")


def read_json(path: Path, kind: str = "") -> dict[str, Any]:
    """The content, brought up to today's format by the migrations for its `kind`."""
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("format")
        check_format(version, path)
        content = migrations.document(kind, content, version, FORMAT)
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is missing or damaged ({error}).") from error
    return content


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, and this jaxrec reads up to {FORMAT}. Upgrade jaxrec.")


class StoredArrays(NamedTuple):
    """Arrays by name, as a file of format `version` holds them."""

    arrays: dict[str, np.ndarray]
    version: int
    path: Path

    def fill(self, like: Any, lead: tuple[int, ...] = ()) -> Any:
        """`like` with its leaves replaced by these arrays, migrated. They have extra `lead` axes."""
        leaves = []
        for name, leaf in named_leaves(like).items():
            try:
                found = migrations.array(name, self.arrays, self.version, FORMAT)
            except KeyError:
                found = None
            if found is None or found.shape != (*lead, *leaf.shape):
                raise UserError(
                    f"{self.path} does not fit these settings: {name} is missing or has another shape."
                )
            leaves.append(found)
        return jax.tree.unflatten(jax.tree.structure(like), leaves)

    def nested(self) -> dict[str, Any]:
        """The arrays migrated, as dicts within dicts, where no tree is at hand to fill."""
        return unflatten_dict(migrations.tables(self.arrays, self.version, FORMAT), sep=".")


def write_arrays(path: Path, tree: Any) -> None:
    with staged(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **named_leaves(tree), **{VERSION: np.array(FORMAT)})


def read_arrays(path: Path) -> StoredArrays:
    try:
        with path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is missing or damaged ({error}).") from error
    version = int(arrays.pop(VERSION, 1))
    check_format(version, path)
    return StoredArrays(arrays, version, path)
