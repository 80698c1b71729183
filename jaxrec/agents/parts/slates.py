"""Slate heads: how scores become a slate. `DeepAgent.slate_head` returns one.

Shapes: B sessions, K items a slate, N items, C shortlisted items, F item features.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.core.experience import Action, Observation
from jaxrec.ops.topk import Picks, best_items, pick_in_turn, without


class Ranking(NamedTuple):
    """How a learner ranks items for B sessions, before any exploration."""

    state: Any
    """[B, width] from the encoder."""
    vector: Array
    """[B, F] the preference vector."""
    score: Callable[[Array, Any], Array]
    """Maps any rows of `vector` and `state` to scores [rows, N]."""
    banned: Array | None
    """[B, any] items not to show."""
    head: SlateHead
    """What fills the slate."""
    size: int
    """K"""
    observation: Observation | None = None
    """What `state` encodes, for a head that reads the history or the candidates."""

    def scores(self) -> Array:
        """[B, N], with -inf for banned items."""
        return without(self.score(self.vector, self.state), self.banned)

    def best(self, count: int) -> tuple[Array, Array]:
        """The `count` best items [B, count] and their scores, without forming all [B, N] at once."""
        return best_items(lambda some: self.score(*some), (self.vector, self.state), count, self.banned)

    def shortlist(self, count: int) -> tuple[Array, Array]:
        """`best`, of no more items than are on offer and no fewer than fill a slate."""
        offered = getattr(self.observation, "candidates", None)
        most = (jax.eval_shape(self.scores) if offered is None else offered).shape[1]
        return self.best(max(min(count, most), self.size))

    def slate(self) -> Array:
        """[B, K] the head's choice."""
        return self.head.choose(self)[0]

    def greedy(self) -> Action:
        """The head's choice as an action, without exploration."""
        return Action(self.slate(), self.vector, jnp.zeros(len(self.vector), jnp.float32))


class SlateHead:
    """Subclass it for another way of filling a slate."""

    def choose(self, ranking: Ranking) -> tuple[Array, Array]:
        """The slates [B, K], and each item's score."""
        raise NotImplementedError


class TopK(SlateHead):
    """The K items with the highest scores."""

    def choose(self, ranking: Ranking) -> tuple[Array, Array]:
        return ranking.best(ranking.size)


@dataclasses.dataclass(frozen=True)
class OneAtATime(SlateHead):
    """Picks each item in turn from a shortlist, knowing those already picked."""

    shortlist: int
    """C: how many of the best-scored items to pick from."""
    rescore: Callable[[Any, Array, Array, Array], Array]
    """Maps the state, the shortlist [B, C], its scores and which are picked (bool) to new scores [B, C]."""

    def choose(self, ranking: Ranking) -> tuple[Array, Array]:
        listed, scores = ranking.shortlist(self.shortlist)
        allowed = scores > -jnp.inf

        def rescore(picks: Picks) -> Array:
            return self.rescore(ranking.state, listed, jnp.where(allowed, scores, 0), picks.mask)

        places, chosen = pick_in_turn(rescore, allowed, ranking.size)
        return jnp.take_along_axis(listed, places, 1), chosen
