"""Slate heads: how scores become a slate. `DeepAgent.slate_head` returns one.

Shapes: B sessions, K items a slate, N items, C shortlisted items, F item features.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.core.experience import Action
from jaxrec.ops.topk import best_items, without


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

    def scores(self) -> Array:
        """[B, N], with -inf for banned items."""
        return without(self.score(self.vector, self.state), self.banned)

    def best(self, count: int) -> tuple[Array, Array]:
        """The `count` best items [B, count] and their scores, without forming all [B, N] at once."""
        return best_items(lambda some: self.score(*some), (self.vector, self.state), count, self.banned)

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
        items = jax.eval_shape(ranking.scores).shape[1]
        listed, scores = ranking.best(max(min(self.shortlist, items), ranking.size))
        allowed = scores > -jnp.inf

        def pick(picked: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            now = self.rescore(ranking.state, listed, jnp.where(allowed, scores, 0), picked)
            now = jnp.where(allowed, now, -jnp.inf)
            # A banned item comes after every allowed one, but before one that is already in the slate.
            place = jnp.where(picked, -jnp.inf, jnp.maximum(now, jnp.finfo(now.dtype).min)).argmax(
                1, keepdims=True
            )
            found = tuple(jnp.take_along_axis(x, place, 1)[:, 0] for x in (listed, now))
            return picked | (jnp.arange(listed.shape[1]) == place), (found[0], found[1])

        _, (slate, chosen) = jax.lax.scan(pick, jnp.zeros(listed.shape, bool), length=ranking.size)
        return slate.T, chosen.T
