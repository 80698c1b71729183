"""Baselines that learn nothing, so that they can stand in a sweep beside those that do."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.base import Agent, Metrics
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import PADDING, Action, Observation, Transition
from jaxrec.features.signals import log_popularity


class Fixed(Agent[Any]):
    """A subclass gives `scores`."""

    def init(self, key: Array, catalogue: Catalogue) -> Any:
        return ()

    def act(
        self,
        key: Array,
        state: Any,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        return Action.plain(self.recommend(state, catalogue, observation, catalogue.slate_size, banned)[0])

    def update(self, state: Any, catalogue: Catalogue, batch: Transition) -> tuple[Any, Metrics]:
        return state, {}


class Random(Fixed):
    """Uniform slates. `scores` has no key, so there the observation seeds the draw."""

    name = "random"

    def init(self, key: Array, catalogue: Catalogue) -> Array:
        return jax.random.key_data(key)

    def act(
        self,
        key: Array,
        state: Array,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        sessions = observation._replace(user=jnp.arange(len(observation.user)))
        return super().act(key, jax.random.key_data(key), catalogue, sessions, banned)

    def scores(self, policy: Array, catalogue: Catalogue, observation: Observation) -> Array:
        key, words = (
            jax.random.wrap_key_data(policy),
            jnp.column_stack(
                jax.tree.leaves((observation.user, observation.history, observation.candidates))
            ).astype(jnp.uint32),
        )
        hashes = words @ (jax.random.bits(key, words.shape[1:], jnp.uint32) | 1)
        return jax.vmap(lambda n: jax.random.uniform(jax.random.fold_in(key, n), catalogue.popularity.shape))(
            hashes
        )


class Popularity(Fixed):
    """The items that the training log chose most."""

    name = "popularity"

    def scores(self, policy: Any, catalogue: Catalogue, observation: Observation) -> Array:
        return jnp.broadcast_to(catalogue.popularity, (observation.user.shape[0], len(catalogue.items)))


class LastViewed(Fixed):
    """The history's items from the latest back, and then the popular ones."""

    name = "last-viewed"

    def scores(self, policy: Any, catalogue: Catalogue, observation: Observation) -> Array:
        history, (sessions, length) = observation.history, observation.history.shape
        places = jnp.where(history == PADDING, 0.0, 1 + jnp.arange(length))
        scores = jnp.broadcast_to(log_popularity(catalogue), (sessions, len(catalogue.items)))
        return scores.at[jnp.arange(sessions)[:, None], history].max(places)
