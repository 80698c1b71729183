"""The choice model: which item a user turns to next, of all those in the catalogue.

A log of ratings or purchases records only what people chose. Whether they liked it says nothing about the
items that they passed over, so a simulator of such a log needs both.

Shapes: B sessions, H items of history, K items a slate, N items, D the width of a vector.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.core.trees import Tree, static
from jaxrec.networks.encoders import recency_sums
from jaxrec.networks.layers import MLP
from jaxrec.ops.arrays import rows
from jaxrec.ops.topk import linear_scores


class Intent(nn.Module):
    """Turns a history into the vector that scores items, and an estimate of the softmax's log normaliser.

    With that estimate, the chance of a few items costs no pass over the catalogue.
    """

    @nn.compact
    def __call__(self, items: Array, present: Array) -> tuple[Array, Array]:
        """`items` is [B, H, D] and `present` [B, H]. Returns [B, D] and [B]."""
        sums, (batch, _, width) = recency_sums(items, present), items.shape
        vector = sums.mean(1) + MLP([2 * width], width)(sums.reshape(batch, -1))
        return vector, MLP([2 * width], 1, gain=0.1)(stop_gradient(vector))[:, 0]


class Choice(Tree):
    """A softmax over the items that a user has not met lately, given their clicks."""

    weights: dict  # of `Intent`
    read: Array  # [N, D] an item's vector in a history
    scored: Array  # [N, D] its vector as a candidate
    bias: Array  # [N]
    with_liking: bool = static()  # false for a log of clicks alone, where whatever was chosen was liked
    # These calibrate the softmax, which is too sure of itself on rows after those that it learned from.
    slope: Any = None
    shift: Any = None
    floor: Any = None  # [N] the log chance that an item keeps whatever its score
    typical: Any = None  # the log of the mean chance of the items that people really chose

    def intent(self, history: Array, kept: Array | bool = True) -> tuple[Array, Array]:
        """`Intent` of `history` [B, H], of which only the places in `kept` count."""
        found = Intent().apply({"params": self.weights}, rows(self.read, history), (history >= 0) & kept)
        return jnp.asarray(found[0]), jnp.asarray(found[1])

    def scores(self, vector: Array, slate: Array) -> Array:
        """[B, K] the logits of `slate`'s items."""
        return jnp.einsum("bd,bkd->bk", vector, rows(self.scored, slate)) + rows(self.bias, slate)

    def log_softmax(self, history: Array, slate: Array | None = None) -> Array:
        """[B, K] for the items of `slate`, or [B, N] for all."""
        vector, normaliser = self.intent(history)
        if slate is None:
            return linear_scores(vector, self.scored, self.bias) - normaliser[:, None]
        return self.scores(vector, slate) - normaliser[:, None]

    def log_chances(self, history: Array, slate: Array | None = None) -> Array:
        """`log_softmax`, calibrated: the log chance of being chosen next."""
        floor = self.floor if slate is None else rows(self.floor, slate)
        return jnp.logaddexp(self.slope * self.log_softmax(history, slate) + self.shift, floor)
