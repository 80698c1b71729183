"""A ring buffer of any pytree.

It holds no counter. The caller passes the number of the write, which all runs of a sweep share:
a per-run position would turn each write into a scatter. Leaves of one dtype share a table, so that a
random row costs a few cache misses rather than one for each leaf.
"""

import math
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.ops.arrays import length, rows

type Buffer = dict[str, Array]  # by dtype: [capacity, columns]


def empty(example: Any, capacity: int) -> Buffer:
    """Room for the most whole batches like `example` that fit in `capacity` rows, and at least one."""
    size = max(capacity // length(example), 1) * length(example)
    return {kind: jnp.zeros((size, x.shape[1]), kind) for kind, x in jax.eval_shape(_pack, example).items()}


def add(buffer: Buffer, batch: Any, write: Array | int) -> Buffer:
    """Stores the batch numbered `write` (from 0) over the oldest one."""
    packed, size = _pack(batch), length(batch)
    chex.assert_trees_all_equal_dtypes(buffer, packed)
    start = write % (length(buffer) // size) * size
    return {
        kind: jax.lax.dynamic_update_slice_in_dim(buffer[kind], packed[kind], start, 0) for kind in buffer
    }


def sample[Tree](key: Array, buffer: Buffer, example: Tree, filled: Array | int, size: int) -> Tree:
    """Draws `size` of the first `filled` rows, uniformly and with replacement, laid out like `example`."""
    return read(buffer, example, jax.random.randint(key, (size,), 0, filled))


def read[Rows](buffer: Buffer, example: Rows, chosen: Array) -> Rows:
    """The rows numbered `chosen` [size], laid out like `example`."""
    unread = jax.lax.optimization_barrier({kind: rows(table, chosen) for kind, table in buffer.items()})

    def take(like: Array) -> Array:
        kind, columns = str(like.dtype), math.prod(like.shape[1:])
        values, unread[kind] = jnp.split(unread[kind], [columns], 1)
        return values.reshape(len(chosen), *like.shape[1:])

    return jax.tree.map(take, example)


def filled(buffer: Buffer, writes: Array | int, size: int) -> Array:
    """The rows in use after `writes` batches of `size`."""
    return jnp.minimum(writes, length(buffer) // size) * size


def _pack(batch: Any) -> Buffer:
    columns: dict[str, list[Array]] = {}
    for leaf in jax.tree.leaves(batch):
        columns.setdefault(str(leaf.dtype), []).append(leaf.reshape(len(leaf), math.prod(leaf.shape[1:])))
    return {kind: jnp.concatenate(parts, 1) for kind, parts in columns.items()}
