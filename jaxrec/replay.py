"""A ring buffer of any pytree.

It holds no counter. The caller passes the number of the write, which all runs of a sweep share:
a per-run position would turn each write into a scatter.
"""

from typing import TypeVar

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.networks.layers import rows

Tree = TypeVar("Tree")


def empty(example: Tree, capacity: int) -> Tree:
    """Room for the most whole batches like `example` that fit in `capacity` rows, and at least one."""
    return jax.tree.map(
        lambda x: jnp.zeros((max(capacity // x.shape[0], 1) * x.shape[0], *x.shape[1:]), x.dtype), example
    )


def add(buffer: Tree, batch: Tree, write: Array | int) -> Tree:
    """Stores the batch numbered `write` (from 0) over the oldest one."""
    chex.assert_trees_all_equal_dtypes(buffer, batch)
    size = length(batch)
    start = write % (length(buffer) // size) * size
    return jax.tree.map(
        lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, start, 0), buffer, batch
    )


def sample(key: Array, buffer: Tree, filled: Array | int, size: int) -> Tree:
    """Draws `size` of the first `filled` rows, uniformly and with replacement."""
    chosen = jax.random.randint(key, (size,), 0, filled)
    return jax.tree.map(lambda x: rows(x, chosen), buffer)


def filled(buffer: Tree, writes: Array | int, size: int) -> Array:
    """The rows in use after `writes` batches of `size`."""
    return jnp.minimum(writes, length(buffer) // size) * size


def length(tree: object) -> int:
    return jax.tree.leaves(tree)[0].shape[0]
