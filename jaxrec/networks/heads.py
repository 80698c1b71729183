"""Heads that turn a state [B, D] into scores for items."""

import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.networks.layers import MLP, per_item_zeros
from jaxrec.ops.arrays import rows
from jaxrec.ops.topk import linear_scores


class Preference(NamedTuple):
    """Item i scores `vector · features[i] + intercept`, plus the item's own learned bias."""

    vector: Array
    """[B, ..., F]"""
    intercept: Array
    """[B, ...]"""


class ItemHead(nn.Module):
    """Scores items linearly in their features, with a set of weights for each entry of `shape`.

    Calling it on a state gives a `Preference`. The scoring methods also take that state, which only a head
    whose scores depend on more than the preference needs.
    """

    features: Array
    """[N, F]"""
    hidden: int
    """The width of its one hidden layer."""
    shape: tuple[int, ...] = ()
    biased: bool = True
    gain: float = 0.03  # of the starting weights

    def setup(self) -> None:
        items, size = self.features.shape
        self.weights = MLP([self.hidden], math.prod(self.shape) * (size + 1), self.gain)
        bias = (
            self.param("item_bias", per_item_zeros, (items,))
            if self.biased
            else jnp.zeros(items, jnp.float32)
        )
        self.item_bias: Any = bias

    def __call__(self, state: Array) -> Preference:
        out = self.weights(state).reshape(state.shape[0], *self.shape, self.features.shape[1] + 1)
        return Preference(out[..., :-1], out[..., -1])

    def slate_scores(self, preference: Preference, slate: Array, state: Any = None) -> Array:
        """[B, ..., K] for the items of `slate` [B, K]."""
        match = jnp.einsum("b...f,bkf->b...k", preference.vector, rows(self.features, slate))
        bias = jnp.expand_dims(rows(self.item_bias, slate), range(1, match.ndim - 1))
        return match + preference.intercept[..., None] + bias

    def all_scores(self, vector: Array, state: Any = None) -> Array:
        """[B, N] for `vector` [B, F], without the intercept, which moves every item alike."""
        return linear_scores(vector, self.features, self.item_bias)
