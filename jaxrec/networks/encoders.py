"""State encoders: a profile [B, G] and a history's item vectors [B, H, F] become a state [B, width].

`present` [B, H] is false for padding, which never affects the result.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from jaxrec.core.registry import Registry
from jaxrec.networks.layers import MLP

ENCODERS = Registry[Any]()
"""Encoders by name. Add a Flax module with `@ENCODERS.register(NAME)`; it is built as `Module(width)`."""
HEADS = 4
MASKED = -1e9
FADING = (0.5, 0.85, 1.0)  # each later click makes an earlier one count this much less


class Pool(nn.Module):
    """Multi-head attention with a single query.

    With one query, the key projection folds into the query and the value projection into the next
    linear layer, so the H positions are never projected.
    """

    @nn.compact
    def __call__(self, query: Array, items: Array, present: Array) -> Array:
        batch, _, features = items.shape
        queries = nn.Dense(HEADS * features, use_bias=False)(query).reshape(batch, HEADS, features)
        # With `items` on the right of this product, a CPU would first copy them all, transposed.
        products = lax.optimization_barrier(lax.dot_general(items, queries, (([2], [2]), ([0], [0]))))
        logits = jnp.where(present[:, None], products.mT / features**0.5, MASKED)  # [B, heads, H]
        weights = nn.softmax(logits) * present[:, None]
        weights = lax.optimization_barrier(weights)  # fused into the product, the softmax is 3x slower
        return (weights @ items).reshape(batch, HEADS * features)


@ENCODERS.register("attention")
class AttentionEncoder(nn.Module):
    """The profile attends over the history, blind to its order, as in the TD paper's released code."""

    width: int

    @nn.compact
    def __call__(self, profile: Array, items: Array, present: Array) -> Array:
        pooled = Pool()(MLP([4 * self.width], self.width)(profile), items, present)
        return nn.LayerNorm()(nn.Dense(self.width)(jnp.concatenate([pooled, profile], -1)))


def recency_sums(items: Array, present: Array) -> Array:
    """[B, 3, F] the history summed at three speeds of forgetting: the last clicks, this visit, and all.

    Dividing by the root of the weights lets a long history speak louder than a short one, but not drown it.
    """
    ages = jnp.arange(items.shape[1], dtype=jnp.float32)[::-1]
    weights = jnp.array(FADING, jnp.float32)[:, None] ** ages * present[:, None]
    return lax.optimization_barrier(weights * lax.rsqrt(weights.sum(-1, keepdims=True) + 1e-6)) @ items


@ENCODERS.register("recency")
class RecencyEncoder(nn.Module):
    """Sees the order of a history for no more than the cost of reading it."""

    width: int

    @nn.compact
    def __call__(self, profile: Array, items: Array, present: Array) -> Array:
        sums = recency_sums(items, present).reshape(len(items), -1)
        return nn.LayerNorm()(nn.Dense(self.width)(jnp.concatenate([sums, profile], -1)))


@ENCODERS.register("sasrec")
class SasrecEncoder(nn.Module):
    """A causal two-layer Transformer (Kang and McAuley, 2018), read at its last position."""

    width: int

    @nn.compact
    def __call__(self, profile: Array, items: Array, present: Array) -> Array:
        length = items.shape[1]
        positions = self.param("positions", nn.initializers.normal(0.1), (length, self.width))
        x = nn.LayerNorm()(nn.Dense(self.width)(items * present[..., None]) + positions)
        visible = jnp.tri(length, dtype=bool) & (present[:, None, None] | jnp.eye(length, dtype=bool))
        attention = nn.MultiHeadDotProductAttention(HEADS, qkv_features=HEADS * -(-self.width // HEADS))
        x = self.feed_forward(x + attention(x, mask=visible))
        # Only the last position is read, so the second layer has a single query.
        last = self.feed_forward(x[:, -1] + nn.Dense(self.width)(Pool()(x[:, -1], x, present)))
        return nn.LayerNorm()(nn.Dense(self.width)(jnp.concatenate([last, profile], -1)))

    def feed_forward(self, x: Array) -> Array:
        x = nn.LayerNorm()(x)
        return nn.LayerNorm()(x + MLP([2 * self.width], self.width)(x))


@ENCODERS.register("gru")
class GruEncoder(nn.Module):
    """Reads the history in order with a gated recurrent unit, as GRU4Rec does (Hidasi et al., 2016)."""

    width: int

    @nn.compact
    def __call__(self, profile: Array, items: Array, present: Array) -> Array:
        # The items' products need not wait for the step before, as they would in Flax's cell.
        inputs = nn.Dense(3 * self.width)(items.swapaxes(0, 1))
        weights = self.param("recurrent", nn.initializers.orthogonal(), (self.width, 3 * self.width))

        def read(state: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
            new, old = jnp.split(step[0], 3, -1), jnp.split(state @ weights, 3, -1)
            reset, keep = nn.sigmoid(new[0] + old[0]), nn.sigmoid(new[1] + old[1])
            after = keep * state + (1 - keep) * jnp.tanh(new[2] + reset * old[2])
            return jnp.where(step[1][:, None], after, state), None

        last, _ = lax.scan(read, jnp.zeros((len(items), self.width), inputs.dtype), (inputs, present.T))
        return nn.LayerNorm()(nn.Dense(self.width)(jnp.concatenate([last, profile], -1)))
