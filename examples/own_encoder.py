"""An encoder of your own: jaxrec train --plugin examples/own_encoder.py --set agent.encoder=recency"""

import flax.linen as nn
import jax.numpy as jnp

from jaxrec.networks import ENCODERS


@ENCODERS.register("recency")
class Recency(nn.Module):
    """Averages the history at three speeds of forgetting."""

    width: int

    @nn.compact
    def __call__(self, profile, items, present):  # [B, G], [B, H, F], [B, H] -> [B, width]
        weights = jnp.array([[0.5], [0.8], [0.97]]) ** jnp.arange(items.shape[1])[::-1] * present[:, None]
        means = weights @ items / (weights.sum(-1, keepdims=True) + 1e-6)  # [B, 3, F]
        return nn.LayerNorm()(nn.Dense(self.width)(jnp.hstack([profile, means.reshape(len(items), -1)])))
