"""Heads for worlds that describe users and items topic by topic.

Each treats every topic with the same weights, so what is learned about one holds for all.
Shapes: B sessions, J turns, G numbers known about a topic, T topics.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.parts.recall import Recall
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.errors import UserError
from jaxrec.core.experience import Observation

HIDDEN = 8
FAST = 10  # multiplies weights that have far to go


def by_topic(catalogue: Catalogue, observation: Observation) -> Array:
    """[B, T, G] what is revealed or recalled about each topic."""
    known: list[Any] = [observation.features]
    carry = observation.carry
    if isinstance(carry, Recall):
        known += [carry.clicked, carry.shown]
    if not catalogue.feature_count or catalogue.feature_count % catalogue.topic_count:
        raise UserError(
            f"{catalogue.feature_count} features are not blocks of {catalogue.topic_count} topics. "
            "A wrapper that changes them so must set the catalogue's topic_count to 0."
        )
    blocks = jnp.concatenate(known, 1)
    return blocks.reshape(len(blocks), -1, catalogue.topic_count).mT


class TopicTaste(nn.Module):
    """A preference vector whose entries for a topic are linear in what is known about that topic."""

    features: int

    @nn.compact
    def __call__(self, known: Array) -> Array:
        entries = nn.Dense(self.features // known.shape[1], kernel_init=nn.zeros_init())(known)
        return FAST * entries.mT.reshape(len(known), self.features)


class TopicJudge(nn.Module):
    """Scores topics for a slate's next pick."""

    @nn.compact
    def __call__(self, state: Array, known: Array) -> Callable[[Array, Array], Array]:
        """A function of each topic's picks so far [B, J, T] and of the slate's filled share [B, J, 1]."""
        before = nn.Dense(HIDDEN, bias_init=nn.initializers.normal(1.0))(4 * known - 2)
        before += nn.Dense(HIDDEN, kernel_init=nn.zeros_init())(state)[:, None]
        into = self.param("into", nn.initializers.normal(0.5), (2, HIDDEN))
        out = self.param("out", nn.zeros_init(), (HIDDEN,))

        def judge(picks: Array, filled: Array) -> Array:
            return nn.relu(before[:, None] + picks[..., None] * into[0] + filled[..., None] * into[1]) @ out

        return judge
