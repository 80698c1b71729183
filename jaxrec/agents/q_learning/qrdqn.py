"""Contextual QR-DQN: Algorithm 1 of the value-distribution paper, after Dabney et al. (2018).

The static context is the user's profile and the `context` feature; the dynamic state is the encoded history.
With rare clicks the heads learn expectiles, whose mean ranks items but is far above their click rate.
Shapes: B sessions, N items, K items a slate, M quantiles, F item features, S signals.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.base import Contextual
from jaxrec.agents.parts.network import Network
from jaxrec.agents.q_learning.base import QAgent
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Observation
from jaxrec.core.settings import setting
from jaxrec.features.signals import SIGNALS, Signals
from jaxrec.networks.heads import ItemHead, Preference
from jaxrec.networks.layers import MLP
from jaxrec.ops.arrays import unit


class Situation(NamedTuple):
    """Stands for the state: beside a vector, Q needs to know how each item relates to the history."""

    vector: Array  # [B, D]
    signals: Signals
    affinity: Array | None  # [B, N] the context feature's own scores, which are one more signal


class ContextualNetwork(Network):
    def setup(self) -> None:
        super().setup()
        self.context = nn.Dense(self.agent.width)

    def encode(self, observation: Observation) -> Any:
        vector, history, affinity = super().encode(observation), observation.history, None
        if (feature := self.agent.feature(self.catalogue)) is not None:
            vector = jnp.hstack([vector, self.context(unit(feature.transform(history)))])
            affinity = unit(feature.scores(history))
        return Situation(vector, Signals.of(self.catalogue, history), affinity)


class StateHead(MLP):
    def __call__(self, situation: Any) -> Array:
        return super().__call__(situation.vector)


class QuantileHead(nn.Module):
    """Each quantile of an item's value is linear in the item's features and signals, with weights that
    depend on the state. A preference vector holds F weights for the first, then S + 1 for the others."""

    agent: Any
    catalogue: Catalogue

    def setup(self) -> None:
        agent, hidden = self.agent, 4 * self.agent.width
        self.items = ItemHead(agent.specific * self.catalogue.items, hidden, (agent.outputs,), gain=0.003)
        self.shared = MLP([hidden], agent.outputs * (len(SIGNALS) + 1), gain=0.003)

    def __call__(self, situation: Situation) -> Preference:
        own, intercept = self.items(situation.vector)
        shared = self.shared(situation.vector).reshape(*intercept.shape, len(SIGNALS) + 1)
        return Preference(jnp.dstack([own, shared]), intercept)

    def slate_scores(self, preference: Preference, slate: Array, situation: Situation) -> Array:
        """[B, M, K]"""
        vector, intercept = preference
        own, shared, context = self._parts(vector)
        scores = self.items.slate_scores(Preference(own, intercept), slate)
        scores += jnp.einsum("bms,bks->bmk", shared, situation.signals.for_slate(self.catalogue, slate))
        if situation.affinity is not None:
            scores += context * jnp.take_along_axis(situation.affinity, slate, 1)[:, None]
        return scores

    def all_scores(self, vector: Array, situation: Situation) -> Array:
        """[B, N] for `vector` [B, F + S + 1], without the intercept."""
        own, shared, context = self._parts(vector)
        scores = situation.signals.weighed(self.catalogue, shared, onto=self.items.all_scores(own))
        return scores if situation.affinity is None else scores + context * situation.affinity

    def _parts(self, vector: Array) -> list[Array]:
        features = self.catalogue.items.shape[1]
        return jnp.split(vector, [features, features + len(SIGNALS)], -1)


class QrDqn(Contextual, QAgent):
    name = "qr-dqn"
    network_type = ContextualNetwork

    quantiles: int = 8
    specific: float = setting(1.0, "Scale of an item's own features in Q; small if clicks are scarce.", low=0)

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        return {
            "q": QuantileHead(self, catalogue),
            "v": StateHead(self.critic_widths, self.outputs, gain=0.1),
        }
