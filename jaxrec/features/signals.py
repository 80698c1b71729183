"""What a history says of each item, in terms that mean the same for every item.

A weight on such a signal learns from every click. An item's own weights learn only from that item's.
Shapes: B sessions, H items of history, N items, K items a slate, F item features, S signals.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import PADDING
from jaxrec.features.linear import DECAY
from jaxrec.ops.arrays import rows, unit
from jaxrec.ops.topk import linear_scores

SIGNALS = ("last", "recency", "similarity", "popularity")


class Signals(NamedTuple):
    """The SIGNALS of B sessions, each at most 1 in size. No method forms all [B, N, S] of them."""

    history: Array  # [B, H]
    taste: Array  # [B, F]

    @classmethod
    def of(cls, catalogue: Catalogue, history: Array) -> Self:
        return cls(history, taste(catalogue, history))

    def for_slate(self, catalogue: Catalogue, slate: Array) -> Array:
        """[B, K, S]"""
        seen = (slate[:, :, None] == self.history[:, None]) @ _by_age(self.history).T
        similarity = jnp.einsum("bf,bkf->bk", self.taste, unit(rows(catalogue.items, slate)))
        return jnp.dstack([seen, similarity, rows(log_popularity(catalogue), slate)])

    def weighed(self, catalogue: Catalogue, weights: Array, onto: Array | float = 0.0) -> Array:
        """[B, N] every item's signals, summed with `weights` [B, S] and added `onto` other scores."""
        vectors = jnp.hstack([weights[:, 2:3] * self.taste, weights[:, 3:]])
        table = jnp.column_stack([unit(catalogue.items), log_popularity(catalogue)])
        scores = onto + linear_scores(vectors, table, jnp.zeros(len(table)))
        seen = (weights[:, :2] @ _by_age(self.history)) * (self.history != PADDING)
        # Scattering into the transpose keeps the layout that top-K reads.
        return scores.T.at[self.history, jnp.arange(scores.shape[0])[:, None]].add(seen).T


def taste(catalogue: Catalogue, history: Array) -> Array:
    """[B, F] the direction of the history's item features, with recent items counting most."""
    weights = _by_age(history)[1] * (history != PADDING)
    return unit(jnp.einsum("bh,bhf->bf", weights, rows(catalogue.items, history)))


def log_popularity(catalogue: Catalogue) -> Array:
    """[N] log popularity, from 0 to below 1."""
    logs = jnp.log1p(catalogue.popularity)
    return logs / (logs.max() + 1)


def _by_age(history: Array) -> Array:
    """[2, H] what each place of a history adds to `last` and to `recency`."""
    age = jnp.arange(history.shape[1], dtype=jnp.float32)[::-1]
    return jnp.stack([age == 0, (1 - DECAY) * DECAY**age])
