"""Small pieces that every network uses."""

from collections.abc import Sequence
from typing import Any, Self

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.core.trees import Tree


class MLP(nn.Module):
    """ReLU layers, then a linear output whose starting weights are scaled by `gain`."""

    widths: Sequence[int]
    """Of the hidden layers."""
    outputs: int
    """The size of the result's last axis."""
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for width in self.widths:
            x = nn.relu(nn.Dense(width)(x))
        init = nn.initializers.variance_scaling(self.gain**2, "fan_in", "uniform")
        return nn.Dense(self.outputs, kernel_init=init)(x)


class PerItem(Tree, nn.meta.AxisMetadata):
    """Marks weights with a row for each item. Few batches touch a row, so they get a rate of their own.

    A module reads such a parameter as a plain array.
    """

    value: Array

    def unbox(self) -> Array:
        return self.value

    def replace_boxed(self, val: Any) -> Self:
        return self.replace(value=val)

    def add_axis(self, index: int, params: dict) -> Self:
        return self

    def remove_axis(self, index: int, params: dict) -> Self:
        return self


class ItemTable(PerItem):
    """Marks a table [N, F] of which an update moves only the rows of the items in its batch's slates."""


def per_item_zeros(key: Array, shape: Sequence[int]) -> PerItem:
    """An initialiser for `nn.Module.param`."""
    return PerItem(jnp.zeros(shape, jnp.float32))
