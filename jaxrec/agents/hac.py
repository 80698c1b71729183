"""Hyper-Actor-Critic (Liu et al., 2023): DDPG on slates, with alignment and item-wise supervision."""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.base import Action, Metrics
from jaxrec.agents.deep import Network, Networks, click_loss
from jaxrec.agents.td import Replayed, TDAgent
from jaxrec.core.settings import setting
from jaxrec.networks.heads import direction
from jaxrec.networks.layers import rows


class Hac(TDAgent):
    name = "hac"

    guidance: float = setting(0.003, "Weight of the critic's value in the actor's loss.", low=0)
    alignment: float = setting(
        0.0003, "Weight that pulls the hyper-action towards its slate's effect.", low=0
    )
    supervision: float = setting(1.0, "Weight of the cross-entropy on replayed clicks.", low=0)

    def q(self, net: Network, state: Array, action: Action) -> Array:
        return self.critic(net, state, effect(net, action.slate))

    def greedy_q(self, nets: Networks, state: Array) -> Array:
        # The critic never trains on a raw hyper-action, and diverges if it bootstraps on one.
        net = nets.target
        return self.critic(net, state, effect(net, self.rank(net, self.preference(net, state).vector)))

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        net, state, batch = nets.online, replayed.state, replayed.batch
        vector = replayed.preference.vector
        value = self.worth(self.critic(nets.frozen, stop_gradient(state), vector))
        apart = direction(vector) - direction(effect(net, batch.action.slate))
        return {
            "loss_actor": -self.guidance * value.mean(),
            "loss_alignment": self.alignment * jnp.mean(apart**2),
            "loss_clicks": self.supervision * click_loss(net, replayed.preference, batch),
        }


def effect(net: Network, slate: Array) -> Array:
    """[B, F] the inverse map from a slate back to a hyper-action: the mean of its items."""
    return rows(net.catalogue.items, slate).mean(1)
