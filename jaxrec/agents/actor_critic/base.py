"""What the actors share that learn from values alone."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.parts.network import Network
from jaxrec.agents.td import TDAgent
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.settings import setting
from jaxrec.networks import ItemHead, Preference
from jaxrec.ops.arrays import direction


class ActorCritic(TDAgent):
    """An actor that learns from values alone.

    Values depend only on the direction of its vector, so the length is fixed at 1 and `sigma` keeps its
    meaning. Items have no bias of their own, since no gradient would reach it.
    """

    sigma: float = 0.1
    tau: float = 0.003
    focus: float = setting(0.5, "Item feature k is scaled by k to the power of minus this.", low=0)

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        # Values are too noisy to steer 32 equal directions: items extreme in some minor one take over.
        scales = direction(jnp.arange(1, catalogue.items.shape[1] + 1, dtype=jnp.float32) ** -self.focus)
        actor = ItemHead(catalogue.items * scales, 4 * self.width, biased=False, gain=1.0)
        return super().heads(catalogue) | {"actor": actor}

    def preference(self, net: Network, state: Array) -> Preference:
        vector, intercept = net.actor(state)
        return Preference(direction(vector) / vector.shape[-1] ** 0.5, intercept)
