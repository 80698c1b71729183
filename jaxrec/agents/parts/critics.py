"""Critics: what a TD learner's Q is a function of. `TDAgent.critic` holds one.

Shapes: B sessions, K items a slate, M quantiles (or 1), F item features.
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.parts.slates import Ranking, TopK
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.networks import MLP, ItemHead, Preference
from jaxrec.ops.arrays import direction, rows


class Critic:
    """Subclass it for another form of Q. Its module is `net.q`, and the learner is `net.agent`."""

    learns_from_logs: ClassVar[bool] = False
    """Whether its learners need no more of an action than the slate."""

    def head(self, agent: Any, catalogue: Catalogue) -> nn.Module:
        """The module that holds Q's weights."""
        return MLP(agent.critic_widths, agent.outputs, gain=0.1)

    def q(self, net: Network, state: Any, action: Action) -> Array:
        """[B, M] the value of an action that was taken."""
        raise NotImplementedError

    def next_action(self, nets: Networks, successor: Observation, state: Any) -> Action:
        """The action that standard TD bootstraps on. `state` is the target encoder's for `successor`."""
        net = nets.target
        return net.agent.ranking(net, state, net.catalogue.not_offered(successor)).greedy()


class VectorCritic(Critic):
    """Q of the state and the preference vector."""

    def __call__(self, net: Network, state: Array, vector: Array) -> Array:
        """[B, M]. It sees only the direction of `vector` [B, F], since its length changes no ranking."""
        return net.q(jnp.concatenate([state, direction(vector)], -1))

    def q(self, net: Network, state: Array, action: Action) -> Array:
        return self(net, state, action.vector)


class SlateCritic(VectorCritic):
    """Q of the state and the mean vector of the slate's items."""

    def effect(self, net: Network, slate: Array) -> Array:
        """[B, F] the vector that stands for `slate` [B, K]."""
        return rows(net.items, slate).mean(1)

    def q(self, net: Network, state: Array, action: Action) -> Array:
        return self(net, state, self.effect(net, action.slate))


class OrderedSlateCritic(SlateCritic):
    """The same, with earlier places counting more, so that it can tell two orders of one slate apart."""

    def effect(self, net: Network, slate: Array) -> Array:
        return (rows(net.items, slate) / jnp.arange(1, slate.shape[1] + 1, dtype=jnp.float32)[:, None]).sum(1)


class ItemCritic(Critic):
    """Q is the mean of the values of the slate's items, so the best slate is exactly the top K."""

    learns_from_logs = True

    def head(self, agent: Any, catalogue: Catalogue) -> nn.Module:
        return ItemHead(catalogue.items, 4 * agent.width, (agent.outputs,))

    def item_values(self, net: Network, state: Any, slate: Array) -> Array:
        """[B, M, K]"""
        return net.q.slate_scores(net.q(state), slate, state)

    def preference(self, net: Network, state: Any) -> Preference:
        """The preference that ranks items by the utility of their values."""
        return Preference(*map(net.agent.td_learning().utility, net.q(state)))

    def q(self, net: Network, state: Any, action: Action) -> Array:
        return self.item_values(net, state, action.slate).mean(-1)

    def next_action(self, nets: Networks, successor: Observation, state: Any) -> Action:
        # Double Q-learning (van Hasselt et al., 2016): the online network chooses, and the target one values.
        net = nets.frozen
        seen, banned = net.encode(successor), net.catalogue.not_offered(successor)
        vector, size = self.preference(net, seen).vector, net.catalogue.slate_size
        return Ranking(seen, vector, net.q.all_scores, banned, TopK(), size).greedy()

    def credit_loss(self, net: Network, state: Any, batch: Transition) -> Array:
        """Teaches each item its own reward, where TD teaches only the slate's mean.

        The items of a slate share one future, so the differences between their values should be the
        differences between their rewards. These are far less noisy than the return.
        """
        values = net.agent.td_learning().utility(self.item_values(net, state, batch.action.slate))
        return jnp.var(values - batch.rewards, axis=1).mean()
