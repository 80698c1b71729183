"""Frozen dataclasses that JAX can pass through `jit`, `vmap` and `scan`."""

import dataclasses
from collections.abc import Collection
from typing import Any, Self, dataclass_transform

import jax
import numpy as np

from jaxrec.core.errors import UserError


def static(**options: Any) -> Any:
    """Declares a field of a `Tree` that holds no arrays. Changing its value compiles a new program."""
    return dataclasses.field(metadata={"pytree_node": False}, **options)  # as `flax.struct.field` marks it


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
@dataclasses.dataclass(frozen=True)
class Tree:
    """Subclasses are frozen dataclasses whose fields are traced, unless declared `static`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(frozen=True)(cls)
        register(cls, [f.name for f in dataclasses.fields(cls) if f.metadata.get("pytree_node", True)])

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return dataclasses.replace(self, **changes)


def register(cls: type[Any], traced: Collection[str]) -> None:
    """Makes a dataclass a pytree whose leaves are the `traced` fields.

    The class is part of the tree's structure. With JAX's own `register_dataclass`, two classes of the same
    fields compare equal, and one can be given the other's compiled program.
    """
    fixed = [field.name for field in dataclasses.fields(cls) if field.name not in traced]

    def flatten(tree: Any) -> tuple[list, tuple]:
        return [getattr(tree, name) for name in traced], (cls, *(getattr(tree, name) for name in fixed))

    def flatten_with_keys(tree: Any) -> tuple[list, tuple]:
        leaves, structure = flatten(tree)
        return list(zip(map(jax.tree_util.GetAttrKey, traced), leaves, strict=True)), structure

    def unflatten(structure: tuple, leaves: Any) -> Any:
        return cls(**dict(zip([*fixed, *traced], [*structure[1:], *leaves], strict=True)))

    jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten)


def named_leaves(tree: Any) -> dict[str, Any]:
    """Each leaf under its path, such as "learner.params.actor"."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def require_storable(tree: Any) -> None:
    for name, leaf in named_leaves(tree).items():
        if not (isinstance(leaf.dtype, np.dtype) and leaf.dtype.kind in "biuf"):
            raise UserError(f"{name} cannot be stored as {leaf.dtype}. Keep float32, or a key's key_data.")
