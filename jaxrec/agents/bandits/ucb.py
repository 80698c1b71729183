"""UCB1 (Auer et al., 2002): one arm an item, and no context."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.base import Agent, Metrics
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.core.settings import setting
from jaxrec.ops.sums import Sum
from jaxrec.ops.topk import best_items


class Arms(NamedTuple):
    """A table of arms, of any shape."""

    pulls: Sum
    earned: Sum

    @classmethod
    def untried(cls, *shape: int) -> Self:
        return cls(Sum.of(jnp.zeros(shape, jnp.float32)), Sum.of(jnp.zeros(shape, jnp.float32)))

    def add(self, arms: Array | tuple[Array, ...], rewards: Array) -> Arms:
        """Ignores arms outside the table."""
        return Arms(self.pulls.add_at(arms, 1.0), self.earned.add_at(arms, rewards))

    def means(self) -> Array:
        """Each arm's mean reward, or 0 if it is untried."""
        return self.earned.value / jnp.maximum(self.pulls.value, 1)


class Ucb(Agent[Arms]):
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
        pulls, items = state.pulls.value, len(catalogue.items)
        steps = jnp.maximum(pulls.sum(), 1)
        bounds = state.means() + self.alpha * jnp.sqrt(2 * jnp.log(steps) / jnp.maximum(pulls, 1))

        def score(start: Array) -> Array:
            # Untried items come first. Each session has its own `start`, so they try different ones.
            return jnp.where(pulls > 0, bounds, bounds.max() + 1 + (start - jnp.arange(items)) % items)

        starts = jax.random.randint(key, (len(observation.user), 1), 0, items)
        return Action.plain(best_items(score, starts, catalogue.slate_size, banned)[0])

    def update(self, state: Arms, catalogue: Catalogue, batch: Transition) -> tuple[Arms, Metrics]:
        return state.add(batch.action.slate, batch.rewards), {}

    def policy(self, state: Arms) -> Array:
        return state.means()

    def scores(self, policy: Array, catalogue: Catalogue, observation: Observation) -> Array:
        return jnp.broadcast_to(policy, (observation.user.shape[0], len(policy)))
