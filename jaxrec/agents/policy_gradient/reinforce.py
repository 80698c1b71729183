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
        # An item answers for its own part of the step's reward, and for all that follows.
        parts = batch.rewards / size if batch.own_reward is None else batch.rewards
        returns = generalised_advantages(batch.reward, batch.ended, self.gamma)
        worth = (returns - parts.sum(-1))[..., None] + parts  # [T, B, K]
        baseline = worth.mean(1, keepdims=True) if worth.shape[1] > 1 else 0
        advantage = (worth - baseline).reshape(-1, size)

        state = net.encode(flat.observation)
        ranking = self.ranking(net, state, net.catalogue.all_bans(flat.observation, flat.action.banned))
        logits = jnp.maximum(ranking.scores(), NEVER)
        log_share = jnp.take_along_axis(logits, flat.action.slate, 1) - jax.nn.logsumexp(
            logits, 1, keepdims=True
        )
        share = jnp.clip(jnp.exp(log_share), 1e-20, 1)
        weight = share / inclusion_chances(share) * (top_k_multiplier(share, size) if self.top_k else size)
        if self.updates > 1:  # the first is on the policy that acted
            moved = self.log_prob(net, state, flat) - flat.action.log_prob
            weight *= jnp.minimum(jnp.exp(moved), self.cap)[:, None]
        return {"loss_actor": -jnp.mean(stop_gradient(weight * advantage) * log_share)}
