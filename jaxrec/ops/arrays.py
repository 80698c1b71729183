"""Small operations on arrays and on pytrees of them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.core.experience import PADDING


def rows(table: Array, numbers: Array) -> Array:
    """`table[numbers]` as one bare gather. Padding reads row 0, so the caller must mask it."""
    return jnp.take(table, numbers, axis=0, mode="clip")


def latest(clicked: Array, start: Array, end: Array, length: int) -> Array:
    """[B, length] the last items of each `clicked[start:end]`, padded on the left."""
    places = end[:, None] + jnp.arange(-length, 0)
    return jnp.where(places >= start[:, None], rows(clicked, places), PADDING)


def append_clicks(history: Array, slate: Array, clicks: Array) -> Array:
    """Appends the clicked items of `slate` [B, K] to `history` [B, H] in order, and keeps the last H."""
    size = slate.shape[1]
    earlier = jnp.tri(size, k=-1, dtype=bool)
    rank = (clicks[:, None, :] & earlier).sum(-1)  # [B, K] clicks before this one
    goes_to = clicks[:, None, :] & (rank[:, None, :] == jnp.arange(size)[:, None])
    packed = (goes_to * slate[:, None, :]).sum(-1, dtype=history.dtype)
    window = jnp.arange(history.shape[1]) + clicks.sum(-1, keepdims=True)
    return jnp.take_along_axis(jnp.concatenate([history, packed], 1), window, 1, mode="clip")


def unit(vectors: Array) -> Array:
    """Scales the last axis to length 1. Zero stays zero."""
    return vectors / jnp.sqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-12)


def direction(vector: Array) -> Array:
    """Scales the last axis to a mean square of 1."""
    return vector / jnp.sqrt(jnp.mean(vector**2, -1, keepdims=True) + 1e-12)


def length(tree: Any) -> int:
    """The size of the leading axis that all leaves share."""
    return jax.tree.leaves(tree)[0].shape[0]


def where_sessions[State](chosen: Array, new: State, old: State) -> State:
    """Takes the sessions marked in `chosen` [B] from `new`, and the others from `old`."""
    return jax.tree.map(lambda a, b: jnp.where(chosen.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old)


def skipped_unless[Result](needed: Array | bool, work: Callable[[], Result], otherwise: Result) -> Result:
    """`work()`, which must equal `otherwise` unless `needed`.

    A branch spares a CPU the work, but would make an accelerator wait for the host.
    """
    return jax.lax.platform_dependent(cpu=lambda: jax.lax.cond(needed, work, lambda: otherwise), default=work)
