"""Small pieces that every network uses."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


class MLP(nn.Module):
    """ReLU layers, then a linear output whose starting weights are scaled by `gain`."""

    widths: Sequence[int]
    outputs: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.widths:
            x = nn.relu(nn.Dense(width)(x))
        init = nn.initializers.variance_scaling(self.gain**2, "fan_in", "uniform")
        return nn.Dense(self.outputs, kernel_init=init)(x)


def rows(table: Array, numbers: Array) -> Array:
    """`table[numbers]` as one bare gather. Padding reads row 0, so the caller must mask it."""
    return jnp.take(table, numbers, axis=0, mode="clip")


def unit(vectors: Array) -> Array:
    """Scales the last axis to length 1. Zero stays zero."""
    return vectors / jnp.sqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-12)
