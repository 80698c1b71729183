"""LinUCB (Li et al., 2010): a ridge regression from the context to the reward for each item.

Shapes: B sessions, N items, D dimensions of context, C shortlisted items.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.base import Agent, Contextual, Metrics
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.core.settings import setting
from jaxrec.features.signals import taste
from jaxrec.ops.arrays import unit
from jaxrec.ops.sums import Sum
from jaxrec.ops.topk import best_allowed, best_items


class Linear(NamedTuple):
    projection: Array  # [features, D - 1]
    weights: Array  # [N, D]


class LinUcbState(NamedTuple):
    linear: Linear
    gram: Sum  # [N, D, D] the paper's A
    moment: Sum  # [N, D] its b
    inverse: Array  # [N, D, D] of `gram`
    diagonal: Array  # [N, D] of `inverse`


class LinUcb(Contextual, Agent[LinUcbState]):
    """An iteration touches the [D, D] tables of the shortlisted and the shown items only."""

    name = "linucb"

    alpha: float = setting(0.1, "Weight of the uncertainty when exploring.", low=0)
    ridge: float = setting(10.0, "L2 penalty on each item's weights.", above=0)
    dimensions: int = setting(20, "A wider context is projected to this size, at random.", low=1, high=256)
    shortlist: int = setting(8, "Items whose exact bound is worked out, chosen by its diagonal part.", low=1)

    def describe(self, catalogue: Catalogue, history: Array) -> Array:
        """[B, features]"""
        feature = self.feature(catalogue)
        return taste(catalogue, history) if feature is None else feature.transform(history)

    def contexts(self, linear: Linear, catalogue: Catalogue, observation: Observation) -> Array:
        """[B, D] of unit length, and then a 1 for the item's own rate."""
        projected = unit(self.describe(catalogue, observation.history) @ linear.projection)
        return jnp.pad(projected, ((0, 0), (0, 1)), constant_values=1)

    def init(self, key: Array, catalogue: Catalogue) -> LinUcbState:
        width = self.describe(catalogue, jnp.zeros((1, catalogue.history_length), int)).shape[1]
        wide = width > self.dimensions
        projection = jax.random.normal(key, (width, self.dimensions)) if wide else jnp.eye(width)
        zeros = jnp.zeros((len(catalogue.items), projection.shape[1] + 1))
        identity = zeros[:, None] + jnp.eye(zeros.shape[1])
        return LinUcbState(
            Linear(projection, zeros),
            Sum.of(identity * self.ridge),
            Sum.of(zeros),
            identity / self.ridge,
            zeros + 1 / self.ridge,
        )

    def act(
        self,
        key: Array,
        state: LinUcbState,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        x, weights = self.contexts(state.linear, catalogue, observation), state.linear.weights
        size = min(max(self.shortlist, catalogue.slate_size), len(weights))
        listed, rough = best_items(
            lambda x: x @ weights.T + self.alpha * jnp.sqrt(x**2 @ state.diagonal.T), x, size, banned
        )
        variance = (state.inverse[listed] * x[:, None, None] * x[:, None, :, None]).sum((2, 3))  # [B, C]
        bounds = (weights[listed] * x[:, None]).sum(-1) + self.alpha * jnp.sqrt(jnp.maximum(variance, 0))
        places, _ = best_allowed(jnp.where(rough == -jnp.inf, rough, bounds), catalogue.slate_size, None)
        return Action.plain(jnp.take_along_axis(listed, places, 1))

    def update(
        self, state: LinUcbState, catalogue: Catalogue, batch: Transition
    ) -> tuple[LinUcbState, Metrics]:
        x, slate = self.contexts(state.linear, catalogue, batch.observation), batch.action.slate
        errors = (state.linear.weights[slate] * x[:, None]).sum(-1) - batch.rewards
        gram = state.gram.add_at(slate, (x[:, :, None] * x[:, None])[:, None])
        moment = state.moment.add_at(slate, batch.rewards[:, :, None] * x[:, None])

        # Inverting afresh serves an item shown twice in one step, and lets no rounding pile up.
        shown = slate.ravel() if slate.size < len(gram.value) else jnp.arange(len(gram.value))
        inverse = jnp.linalg.inv(gram.value[shown])
        weights = state.linear.weights.at[shown].set((inverse * moment.value[shown][:, None]).sum(-1))
        return LinUcbState(
            state.linear._replace(weights=weights),
            gram,
            moment,
            state.inverse.at[shown].set(inverse),
            state.diagonal.at[shown].set(jnp.diagonal(inverse, axis1=1, axis2=2)),
        ), {"loss_rewards": jnp.mean(errors**2)}

    def policy(self, state: LinUcbState) -> Linear:
        return state.linear

    def scores(self, policy: Linear, catalogue: Catalogue, observation: Observation) -> Array:
        return self.contexts(policy, catalogue, observation) @ policy.weights.T
