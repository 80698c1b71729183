"""TD3 (Fujimoto et al., 2018): DDPG with twin critics, smoothed targets and a delayed actor."""

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.actor_critic.twins import TwinAgent
from jaxrec.agents.base import Metrics
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.td import Replayed
from jaxrec.core.settings import setting

MOST_DEVIATIONS = 2.5  # of the smoothing noise


class Td3(TwinAgent):
    name = "td3"

    sigma: float = 0.3
    smoothing: float = setting(0.2, "Standard deviation of the noise on a target's action.", low=0)
    delay: int = setting(2, "The actor moves once in this many updates.", low=1)

    def drawn_value(self, key: Array, net: Network, state: Array) -> Array:
        vector = self.preference(net, state).vector
        noise = jnp.clip(
            jax.random.normal(key, vector.shape, vector.dtype), -MOST_DEVIATIONS, MOST_DEVIATIONS
        )
        return self.critic.lower(net, state, jnp.clip(vector + self.smoothing * noise, -1, 1))

    def optimiser(self) -> optax.GradientTransformation:
        delayed = optax.conditionally_mask(optax.identity(), lambda step: step % self.delay == 0)
        only_actor = optax.masked(delayed, lambda params: {name: name == "actor" for name in params})
        return optax.chain(super().optimiser(), only_actor)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        state = stop_gradient(replayed.state)  # the critics alone shape the encoder
        values = self.critic.both(nets.frozen, state, self.preference(nets.online, state).vector)[0]
        return {"loss_actor": -self.td_learning().utility(values).mean()}
