"""REINFORCE with top-K off-policy correction (Chen et al., 2019).

Shapes: T steps of a rollout, B sessions, K items a slate, N items.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.base import Metrics
from jaxrec.agents.deep import DeepAgent
from jaxrec.agents.parts.exploration import NEVER, Exploration, SampledSlates
from jaxrec.agents.parts.network import Networks
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Transition
from jaxrec.core.settings import setting
from jaxrec.losses import generalised_advantages, inclusion_chances, top_k_multiplier
from jaxrec.replay import Memory, Rollout


class Reinforce(DeepAgent):
    """It learns no values: a return runs to the rollout's end, and the sessions' mean is its baseline."""

    name = "reinforce"

    tau: float = 0.1
    steps: int = setting(16, "Steps of every session in an iteration.", low=1, high=10_000)
    gamma: float = setting(0.9, "Discount.", low=0, high=1)
    top_k: bool = setting(True, "Stop pushing an item once it is nearly sure of a place in the slate.")
    cap: float = setting(10.0, "The most that an action counts for, after the policy has moved.", low=1)

    def memory(self) -> Memory:
        return Rollout(self.steps, updates=self.updates)

    def exploration(self) -> Exploration:
        return SampledSlates(temperature=1.0)

    def items_read(self, catalogue: Catalogue, batch: Transition) -> Array:
        return jnp.arange(len(catalogue.items))

    def losses(self, nets: Networks, batch: Transition) -> Metrics:
        flat, net, size = batch.flattened(), nets.online, batch.rewards.shape[-1]
        own = batch.rewards / size if batch.own_reward is None else batch.rewards  # [T, B, K]
        rest = generalised_advantages(batch.reward, batch.ended, self.gamma) - own.sum(-1)

        state = net.encode(flat.observation)
        ranking = self.ranking(net, state, net.catalogue.all_bans(flat.observation, flat.action.banned))
        logits = jnp.maximum(ranking.scores(), NEVER)
        log_share = jnp.take_along_axis(logits, flat.action.slate, 1)
        log_share -= jax.nn.logsumexp(logits, 1, keepdims=True)
        share = jnp.clip(jnp.exp(stop_gradient(log_share)), 1e-20, 1)
        weight = share / inclusion_chances(share) * (top_k_multiplier(share, size) if self.top_k else size)

        # An item answers for its own reward, and the whole slate for what follows. The corrected gradient
        # does not have mean 0, so with a whole return it would mistake a user's good mood for a good item.
        log_prob = self.exploration().log_prob(ranking, flat.action)
        gain = (weight * _centred(own).reshape(-1, size) * log_share).sum(1) + _centred(
            rest
        ).ravel() * log_prob
        moved = jnp.minimum(jnp.exp(stop_gradient(log_prob) - flat.action.log_prob), self.cap)
        return {"loss_actor": -jnp.mean(moved * gain)}


def _centred(x: Array) -> Array:
    """[T, B, ...] less its mean over sessions, if there are several."""
    return x - x.mean(1, keepdims=True) if x.shape[1] > 1 else x
