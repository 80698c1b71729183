"""Attention of a few queries over each session's own items, laid out for speed.

Shapes: B sessions, Q queries, H items of history, F features.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

MASKED = -1e9


def attend(queries: Array, items: Array, present: Array) -> Array:
    """[B, Q, F] the softmax-weighted means of `items` [B, H, F]; zero where none is `present` [B, H]."""
    logits = _match(queries, items) / items.shape[-1] ** 0.5
    weights = jax.nn.softmax(jnp.where(present[:, None], logits, MASKED)) * present[:, None]
    return _mix(lax.optimization_barrier(weights), items)  # fused into the product, the softmax is 3x slower


def _match(queries: Array, items: Array) -> Array:
    """[B, Q, H]. With `items` on the right, a CPU would first copy them all, transposed."""
    products = lax.dot_general(items, queries, (((2,), (2,)), ((0,), (0,))))
    return lax.optimization_barrier(products).mT


@jax.custom_vjp
def _mix(weights: Array, items: Array) -> Array:
    """[B, Q, F]. Its gradient is spelt out only so that it goes through `_match`."""
    return weights @ items


_mix.defvjp(
    lambda weights, items: (weights @ items, (weights, items)),
    lambda saved, change: (_match(change, saved[1]), saved[0].mT @ change),
)
