"""Draws by inverting distribution functions, so that one call of the generator serves a whole event."""

import math

import jax
import jax.numpy as jnp
from jax import Array


def uniform(key: Array, *shape: int) -> Array:
    """Uniform numbers strictly between 0 and 1, where every inverse below is finite."""
    return ((jax.random.bits(key, shape, jnp.uint32) >> 9).astype(jnp.float32) + 0.5) / 2**23


def normal(u: Array) -> Array:
    return math.sqrt(2) * jax.lax.erf_inv(2 * u - 1)


def geometric(u: Array, chance: Array | float) -> Array:
    """The number of trials up to and including the first success."""
    return 1 + (jnp.log(u) / jnp.log1p(-jnp.minimum(chance, 1))).astype(jnp.int32)


def categorical(u: Array, logits: Array) -> Array:
    """[B] draws from the softmax of `logits` [B, N], given `u` [B, 2].

    It picks one of √N groups and then a member, since a running sum over all N is the slow part.
    """
    rows, size = logits.shape
    width = 1 << (size.bit_length() // 2)
    weights = jnp.exp(logits - logits.max(-1, keepdims=True))
    groups = jnp.pad(weights, ((0, 0), (0, -size % width))).reshape(rows, -1, width)
    group = _weighted(u[:, 0], groups.sum(-1))
    member = _weighted(u[:, 1], groups[jnp.arange(rows), group])
    return jnp.minimum(group * width + member, size - 1)  # rounding must never pick the padding


def _weighted(u: Array, weights: Array) -> Array:
    running = jnp.cumsum(weights, axis=-1)
    return (running < u[:, None] * running[:, -1:]).sum(-1, dtype=jnp.int32)
