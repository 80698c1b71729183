"""A bandit for each last-viewed item, whose arms are that item and those most like it.

Shapes: B sessions, N items, A arms.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.bandits.ucb import Arms
from jaxrec.agents.base import Agent, Metrics
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.core.settings import setting
from jaxrec.features.signals import log_popularity
from jaxrec.ops.arrays import unit
from jaxrec.ops.nearest import nearest
from jaxrec.ops.topk import best_items, top_k

# Made-up clicks, as a share of the prior, so that early misses do not rule out a whole rank of neighbours.
PSEUDO_CLICKS = 0.05


class Ranked(NamedTuple):
    items: Array  # [N, A] each item's neighbours, nearest first
    values: Array  # [N, A]


class NeighboursState(NamedTuple):
    items: Array  # [N, A]
    arms: Arms  # [N, A]


class Neighbours(Agent[NeighboursState]):
    """Thompson sampling, with a normal posterior for each arm's click rate."""

    name = "neighbours"

    neighbours: int = setting(24, "Arms for each last-viewed item, itself included.", low=1, high=1024)
    prior: float = setting(300.0, "Impressions that an arm's prior is worth.", above=0)
    alpha: float = setting(0.7, "Weight of the uncertainty when exploring.", low=0)

    def init(self, key: Array, catalogue: Catalogue) -> NeighboursState:
        items = nearest(unit(catalogue.items), min(self.neighbours, len(catalogue.items)))
        return NeighboursState(items, Arms.untried(*items.shape))

    def posterior(self, arms: Arms) -> tuple[Array, Array]:
        """[N, A] means and standard deviations. The prior is the average over items at that rank."""
        # Each item counts about once: a rate pooled over impressions would be that of the winning arms.
        evidence = arms.pulls.value + self.prior
        earned, pulls = (arms.earned.value / evidence).sum(0), (arms.pulls.value / evidence).sum(0)
        typical = (earned + PSEUDO_CLICKS) / (pulls + 2 * PSEUDO_CLICKS)
        mean = (arms.earned.value + self.prior * typical) / evidence
        return mean, jnp.sqrt(mean * jnp.abs(1 - mean) / evidence)

    def act(
        self,
        key: Array,
        state: NeighboursState,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        last = observation.history[:, -1]
        mean, deviation = (table[last] for table in self.posterior(state.arms))
        drawn = mean + self.alpha * deviation * jax.random.normal(key, mean.shape, mean.dtype)
        offers, size = Ranked(state.items[last], drawn), catalogue.slate_size
        if banned is None and size <= drawn.shape[1]:  # the arms suffice, which spares scoring every item
            slate = jnp.take_along_axis(offers.items, top_k(drawn, size), 1)
            return Action.plain(
                jnp.where(last[:, None] >= 0, slate, top_k(log_popularity(catalogue)[None], size))
            )
        slate, _ = best_items(lambda some: _all_scores(catalogue, *some), (last, offers), size, banned)
        return Action.plain(slate)

    def update(
        self, state: NeighboursState, catalogue: Catalogue, batch: Transition
    ) -> tuple[NeighboursState, Metrics]:
        last = batch.observation.history[:, -1:]
        matches = (state.items[last] == batch.action.slate[:, :, None]) & (last >= 0)[:, :, None]  # [B, K, A]
        arm = jnp.where(matches.any(-1), matches.argmax(-1), matches.shape[-1])
        return state._replace(arms=state.arms.add((last, arm), batch.clicks.astype(jnp.float32))), {}

    def policy(self, state: NeighboursState) -> Ranked:
        """A deviation below the mean, so that a lucky start does not outrank a proven arm."""
        mean, deviation = self.posterior(state.arms)
        return Ranked(state.items, mean - deviation)

    def scores(self, policy: Ranked, catalogue: Catalogue, observation: Observation) -> Array:
        last = observation.history[:, -1]
        return _all_scores(catalogue, last, Ranked(policy.items[last], policy.values[last]))


def _all_scores(catalogue: Catalogue, last: Array, offers: Ranked) -> Array:
    """[B, N] from `offers` [B, A]. Other items follow by popularity, as all do without a `last` [B] item."""
    scores = jnp.broadcast_to(log_popularity(catalogue) - 2, (last.shape[0], len(catalogue.items)))
    values = jnp.where(last[:, None] >= 0, offers.values, -jnp.inf)
    return scores.at[jnp.arange(last.shape[0])[:, None], offers.items].max(values)
