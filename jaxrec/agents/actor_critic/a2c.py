"""Advantage actor-critic (Konda and Tsitsiklis, 1999), on the Gaussian policy that really acts."""

import jax.numpy as jnp

from jaxrec.agents.actor_critic.base import ActorCritic
from jaxrec.agents.base import Metrics
from jaxrec.agents.parts.network import Networks
from jaxrec.agents.td import Replayed


class A2c(ActorCritic):
    name = "a2c"
    standard_learns = "v"

    rate: float = 3e-4
    replay_size: int = 256  # a policy gradient needs actions of nearly today's policy

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        assert replayed.advantage is not None
        # Ratios above 1 are truncated, as in V-trace, which bounds the variance.
        weight = jnp.minimum(self.ratio(replayed.log_prob, replayed.batch.action), 1)
        advantage = replayed.advantage - replayed.advantage.mean()
        return {"loss_actor": -self.sigma * jnp.mean(weight * advantage * replayed.log_prob)}
