"""DDPG (Lillicrap et al., 2016): the actor climbs the critic's gradient."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.base import Metrics
from jaxrec.agents.deep import Network, Networks
from jaxrec.agents.td import Replayed, TDAgent
from jaxrec.core.settings import setting
from jaxrec.envs.protocol import Catalogue
from jaxrec.networks.heads import ItemHead, Preference, direction


class ActorCritic(TDAgent):
    """An actor that learns from values alone.

    Nothing gives its vector a length, so it is fixed at 1 and `sigma` keeps its meaning.
    """

    unused = ("item_rate",)  # no gradient would reach an item's own bias

    sigma: float = 0.1
    tau: float = 0.003
    focus: float = setting(0.5, "Item feature k is scaled by k to the power of minus this.", low=0)

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        # Values are too noisy to steer 32 equal directions: items extreme in some minor one take over.
        scales = direction(jnp.arange(1.0, catalogue.items.shape[1] + 1) ** -self.focus)
        actor = ItemHead(catalogue.items * scales, 4 * self.width, biased=False, gain=1.0)
        return super().heads(catalogue) | {"actor": actor}

    def preference(self, net: Network, state: Array) -> Preference:
        vector, intercept = net.actor(state)
        return Preference(direction(vector) / vector.shape[-1] ** 0.5, intercept)


class Ddpg(ActorCritic):
    name = "ddpg"

    rate: float = 2e-4

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        vector = replayed.preference.vector
        return {
            "loss_actor": -self.worth(self.critic(nets.frozen, stop_gradient(replayed.state), vector)).mean()
        }
