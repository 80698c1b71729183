"""Logistic regression of a click on an item's signals, with weights that all items share."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrec.agents.base import Metrics, ReplayAgent
from jaxrec.agents.parts.weights import Weights, annealed_adam
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.core.settings import setting
from jaxrec.features.signals import SIGNALS, Signals
from jaxrec.ops.topk import best_items

# Rare clicks put the intercept far from 0. It must get there first, or every weight is dragged down with it.
INTERCEPT_SCALE = 10


class Logistic(ReplayAgent[Weights]):
    """It explores with noise on its weights: a uniform item would almost never be one from the history."""

    name = "logistic"

    sigma: float = setting(0.3, "Standard deviation of the noise on the weights.", low=0)
    rate: float = setting(0.02, "Learning rate.", low=0)
    anneal: float = setting(0.01, "Rates are divided by sqrt(1 + anneal × updates).", low=0)
    tau: float = setting(
        0.003, "Share of the way that the average weights move in an update.", above=0, high=1
    )
    l2: float = setting(1e-4, "Half of this times the squared weights is added to the mean loss.", low=0)

    def init(self, key: Array, catalogue: Catalogue) -> Weights:
        params = {"weights": jnp.zeros(len(SIGNALS), jnp.float32), "intercept": jnp.zeros((), jnp.float32)}
        return Weights.start(params, self.optimiser())

    def optimiser(self) -> optax.GradientTransformation:
        return annealed_adam(lambda _: self.rate, self.anneal)

    def act(
        self,
        key: Array,
        state: Weights,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        signals = Signals.of(catalogue, observation.history)
        noise = self.sigma * jax.random.normal(key, (len(observation.user), len(SIGNALS)))
        sessions = signals, state.params["weights"] + noise
        slate, _ = best_items(
            lambda some: some[0].weighed(catalogue, some[1]), sessions, catalogue.slate_size, banned
        )
        return Action.plain(slate)

    def update(self, state: Weights, catalogue: Catalogue, batch: Transition) -> tuple[Weights, Metrics]:
        x = Signals.of(catalogue, batch.observation.history).for_slate(catalogue, batch.action.slate)

        def loss(params: dict) -> Array:
            logits = x @ params["weights"] + INTERCEPT_SCALE * params["intercept"]
            penalty = self.l2 / 2 * jnp.sum(params["weights"] ** 2)
            return optax.sigmoid_binary_cross_entropy(logits, batch.clicks).mean() + penalty

        value, gradients = jax.value_and_grad(loss)(state.params)
        return state.step(gradients, self.optimiser(), self.tau), {"loss_clicks": value}

    def policy(self, state: Weights) -> Array:
        return state.target["weights"]

    def scores(self, policy: Array, catalogue: Catalogue, observation: Observation) -> Array:
        weights = jnp.broadcast_to(policy, (observation.user.shape[0], len(SIGNALS)))
        return Signals.of(catalogue, observation.history).weighed(catalogue, weights)
