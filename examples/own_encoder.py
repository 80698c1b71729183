"""An encoder of your own: jaxrec train --plugin examples/own_encoder.py --set agent.encoder=latest"""

import flax.linen as nn
import jax.numpy as jnp

from jaxrec.networks import ENCODERS


@ENCODERS.register("latest")
class Latest(nn.Module):
    """Reads the last three clicks in their order, and the mean of all."""

    width: int

    @nn.compact
    def __call__(self, profile, items, present):  # [B, G], [B, H, F], [B, H] -> [B, width]
        items = items * present[..., None]
        mean = items.sum(1) / jnp.maximum(present.sum(1, keepdims=True), 1)
        known = jnp.hstack([profile, mean, items[:, -3:].reshape(len(items), -1)])
        return nn.LayerNorm()(nn.Dense(self.width)(known))
