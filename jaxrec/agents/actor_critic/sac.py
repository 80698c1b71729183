"""Soft actor-critic (Haarnoja et al., 2018), with a squashed Gaussian over vectors and a learned temperature.

Shapes: B sessions, F item features.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.actor_critic.twins import TwinAgent
from jaxrec.agents.base import Metrics
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.parts.weights import Weights
from jaxrec.agents.td import Replayed
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.core.settings import setting
from jaxrec.networks import MLP
from jaxrec.ops.sampling import squashed_log_density, squashed_normal

LOG_DEVIATIONS = -5.0, 1.0


class LogScale(nn.Module):
    @nn.compact
    def __call__(self) -> Array:
        return self.param("value", nn.zeros_init(), ())


class Sac(TwinAgent):
    name = "sac"

    temperature: float = setting(0.05, "The starting weight of entropy, in units of reward.", above=0)
    target_entropy: float = setting(
        -1.0, "The entropy, for each entry of the vector, that it is tuned to keep."
    )

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        spread = MLP([], catalogue.items.shape[1], gain=0.1)
        return super().heads(catalogue) | {"spread": spread, "warmth": LogScale()}

    def normal(self, net: Network, state: Array) -> tuple[Array, Array]:
        """The mean and log deviation [B, F] before squashing."""
        return net.actor(state).vector, jnp.clip(net.spread(state) - 0.5, *LOG_DEVIATIONS)

    def draw(self, key: Array, net: Network, state: Array) -> tuple[Array, Array]:
        """Vectors [B, F] and their log densities [B], both with gradients."""
        return squashed_normal(key, *self.normal(net, state))

    def log_prob(self, net: Network, state: Array, batch: Transition) -> Array:
        raw = jnp.arctanh(jnp.clip(batch.action.vector, -1 + 1e-6, 1 - 1e-6))
        return squashed_log_density(raw, *self.normal(net, state))

    def entropy_weight(self, net: Network) -> Array:
        return self.temperature * jnp.exp(stop_gradient(net.warmth()))

    def drawn_value(self, key: Array, net: Network, state: Array) -> Array:
        vector, log_prob = self.draw(key, net, state)
        return self.critic.lower(net, state, vector) - self.entropy_weight(net) * log_prob[:, None]

    def act(
        self,
        key: Array,
        state: Weights,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        net = self.network(state.params, catalogue)
        ranking = self.ranking_of(net, observation, banned)
        vector, log_prob = self.draw(key, net, ranking.state)
        return Action(ranking._replace(vector=vector).slate(), vector, log_prob)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        net, state = nets.online, stop_gradient(replayed.state)  # the critics alone shape the encoder
        vector, log_prob = self.draw(jax.random.fold_in(replayed.batch.key, 2), net, state)
        value = self.td_learning().utility(self.critic.lower(nets.frozen, state, vector))
        entropy = -stop_gradient(log_prob.mean()) / vector.shape[1]
        return {
            "loss_actor": jnp.mean(self.entropy_weight(net) * log_prob - value),
            "loss_temperature": net.warmth() * (entropy - self.target_entropy),
            "entropy": entropy,
        }
