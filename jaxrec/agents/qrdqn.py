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
from jaxrec.agents.deep import Network, Networks
from jaxrec.agents.dqn import Dqn
from jaxrec.agents.signals import SIGNALS, Signals
from jaxrec.core.settings import setting
from jaxrec.envs.protocol import Catalogue, Observation
from jaxrec.networks.heads import ItemHead, Preference
from jaxrec.networks.layers import MLP, unit
from jaxrec.ops.topk import best_items


class Situation(NamedTuple):
    """Stands for the state: beside a vector, Q needs to know how each item relates to the history."""

    vector: Array  # [B, D]
    signals: Signals
    affinity: Array | None  # [B, N] the context feature's own scores, which are one more signal


class ContextualNetwork(Network):
    agent: Any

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

    def slate_scores(self, situation: Situation, slate: Array) -> Array:
        """[B, M, K]"""
        vector, intercept = self(situation)
        own, shared, context = self._parts(vector)
        scores = self.items.slate_scores(Preference(own, intercept), slate)
        scores += jnp.einsum("bms,bks->bmk", shared, situation.signals.for_slate(self.catalogue, slate))
        if situation.affinity is not None:
            scores += context * jnp.take_along_axis(situation.affinity, slate, 1)[:, None]
        return scores

    def all_scores(self, situation: Situation, vector: Array) -> Array:
        """[B, N] for `vector` [B, F + S + 1], without the intercept."""
        own, shared, context = self._parts(vector)
        scores = situation.signals.weighed(self.catalogue, shared, onto=self.items.all_scores(own))
        return scores if situation.affinity is None else scores + context * situation.affinity

    def best(self, situation: Situation, vector: Array, banned: Array | None = None) -> Array:
        """[B, K]"""
        size = self.catalogue.slate_size
        return best_items(lambda some: self.all_scores(*some), (situation, vector), size, banned)[0]

    def _parts(self, vector: Array) -> list[Array]:
        features = self.catalogue.items.shape[1]
        return jnp.split(vector, [features, features + len(SIGNALS)], -1)


class QrDqn(Contextual, Dqn):
    name = "qr-dqn"
    network_type = ContextualNetwork

    quantiles: int = 8
    specific: float = setting(1.0, "Scale of an item's own features in Q; small if clicks are scarce.", low=0)

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        return {
            "q": QuantileHead(self, catalogue),
            "v": StateHead(self.critic_widths, self.outputs, gain=0.1),
        }

    def critic_view(self, state: Any) -> Any:
        return state._replace(vector=super().critic_view(state.vector))

    def item_values(self, net: Network, state: Any, slate: Array) -> Array:
        return net.q.slate_scores(state, slate)

    def greedy_q(self, nets: Networks, state: Any) -> Array:
        best = nets.frozen.q.best(state, self.preference(nets.frozen, state).vector)
        return self.item_values(nets.target, state, best).mean(-1)

    def choose(self, net: Network, state: Any, vector: Array, banned: Array | None) -> Array:
        return net.q.best(state, vector, banned)

    def scores(self, policy: dict, catalogue: Catalogue, observation: Observation) -> Array:
        net = self.network(policy, catalogue)
        state = net.encode(observation)
        return net.q.all_scores(state, self.preference(net, state).vector)
