"""Boredom: a cost of today's clicks that falls due later, so that planning pays.

A click wears down the appetite for similar items until newer clicks push it out of the history.
Wear depends on the history and the catalogue's features alone, so an agent can infer it.
"""

import jax.numpy as jnp
from jax import Array

from jaxrec.ops.arrays import rows, unit

# Monotony dulls the appetite for everything. Without this term a myopic policy is nearly optimal:
# it sees the wear on each kind, and moves on by itself.
SPILL = 30.0
TOLERATED = 0.25  # mean similarity within a history; a typical real one in MovieLens-1M has 0.21


def wear(features: Array, history: Array, slate: Array | None = None) -> Array:
    """What one unit of boredom takes off the logits [B, K] of `slate`, or [B, N] of every item."""
    recent = (unit(rows(features, history)) * (history >= 0)[..., None]).mean(1)  # [B, F]
    if slate is None:
        likeness = recent @ unit(features).T
    else:
        likeness = jnp.einsum("bf,bkf->bk", recent, unit(rows(features, slate)))
    return jnp.maximum(likeness, 0) + SPILL * jnp.maximum((recent**2).sum(-1, keepdims=True) - TOLERATED, 0)
