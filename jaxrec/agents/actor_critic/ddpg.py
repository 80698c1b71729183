"""DDPG (Lillicrap et al., 2016): the actor climbs the critic's gradient."""

from jax.lax import stop_gradient

from jaxrec.agents.actor_critic.base import ActorCritic
from jaxrec.agents.base import Metrics
from jaxrec.agents.parts.network import Networks
from jaxrec.agents.td import Replayed


class Ddpg(ActorCritic):
    name = "ddpg"

    rate: float = 2e-4

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        values = self.critic(nets.frozen, stop_gradient(replayed.state), replayed.preference.vector)
        return {"loss_actor": -self.td_learning().utility(values).mean()}
