"""UCB1 (Auer et al., 2002): one arm an item, and no context."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.base import Action, Agent, Metrics, Transition
from jaxrec.core.settings import setting
from jaxrec.envs.protocol import Catalogue, Observation
from jaxrec.ops.topk import best_items


class Arms(NamedTuple):
    """A table of arms, of any shape."""

    pulls: Array  # int32, which counts further than float32
    earned: Array

    @classmethod
    def untried(cls, *shape: int) -> Self:
        return cls(jnp.zeros(shape, jnp.int32), jnp.zeros(shape))

    def add(self, arms: Array | tuple[Array, ...], rewards: Array) -> Arms:
        """Ignores arms outside the table."""
        return Arms(self.pulls.at[arms].add(1, mode="drop"), self.earned.at[arms].add(rewards, mode="drop"))


class Ucb(Agent):
    name = "ucb"

    alpha: float = setting(0.1, "Weight of the uncertainty when exploring.", low=0)

    def init(self, key: Array, catalogue: Catalogue) -> Arms:
        return Arms.untried(len(catalogue.items))

    def act(
        self,
        key: Array,
        state: Arms,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        items, pulls = len(state.pulls), jnp.maximum(state.pulls, 1)
        steps = jnp.maximum(state.pulls.sum(dtype=jnp.float32), 1)
        bounds = state.earned / pulls + self.alpha * jnp.sqrt(2 * jnp.log(steps) / pulls)

        def score(start: Array) -> Array:
            # Untried items come first. Each session has its own `start`, so they try different ones.
            return jnp.where(state.pulls > 0, bounds, bounds.max() + 1 + (start - jnp.arange(items)) % items)

        starts = jax.random.randint(key, (len(observation.user), 1), 0, items)
        return Action.plain(best_items(score, starts, catalogue.slate_size, banned)[0])

    def update(self, state: Arms, catalogue: Catalogue, batch: Transition) -> tuple[Arms, Metrics]:
        return state.add(batch.action.slate, batch.rewards), {}

    def policy(self, state: Arms) -> Array:
        return state.earned / jnp.maximum(state.pulls, 1)

    def scores(self, policy: Array, catalogue: Catalogue, observation: Observation) -> Array:
        return jnp.broadcast_to(policy, (observation.user.shape[0], len(policy)))
