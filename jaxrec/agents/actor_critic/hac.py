"""Hyper-Actor-Critic (Liu et al., 2023): DDPG on slates, with alignment and item-wise supervision."""

import jax.numpy as jnp
from jax.lax import stop_gradient

from jaxrec.agents.base import Metrics
from jaxrec.agents.deep import click_loss
from jaxrec.agents.parts.critics import SlateCritic
from jaxrec.agents.parts.network import Networks
from jaxrec.agents.td import Replayed, TDAgent
from jaxrec.core.settings import setting
from jaxrec.ops.arrays import direction


class Hac(TDAgent):
    name = "hac"
    critic = SlateCritic()  # it never trains on a raw preference vector, and diverges if it bootstraps on one

    guidance: float = setting(0.003, "Weight of the critic's value in the actor's loss.", low=0)
    alignment: float = setting(
        0.0003, "Weight that pulls the preference vector towards its slate's mean item.", low=0
    )
    supervision: float = setting(1.0, "Weight of the cross-entropy on replayed clicks.", low=0)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        net, state, batch = nets.online, replayed.state, replayed.batch
        vector = replayed.preference.vector
        value = self.td_learning().utility(self.critic(nets.frozen, stop_gradient(state), vector))
        apart = direction(vector) - direction(self.critic.effect(net, batch.action.slate))
        return {
            "loss_actor": -self.guidance * value.mean(),
            "loss_alignment": self.alignment * jnp.mean(apart**2),
            "loss_clicks": self.supervision * click_loss(net, replayed.preference, batch),
        }
