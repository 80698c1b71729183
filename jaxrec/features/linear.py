"""The interface of a feature, and the features that are linear in (a function of) view counts.

Shapes: B users, H views of history, N items, F features, U training users.
"""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.experience import PADDING
from jaxrec.core.trees import Tree, static
from jaxrec.features.matrices import count_matrix, top_eigenvectors

DECAY = 0.7


class Feature(Tree):
    """A fitted description of users. It is a pytree, and both methods can be jitted."""

    def transform(self, history: Array) -> Array:
        """[B, F] features of `history` [B, H], which is padded on the left."""
        raise NotImplementedError

    def scores(self, history: Array) -> Array:
        """[B, N] how well each item suits each user. By default the features are such scores already."""
        return self.transform(history)


class Counts(Feature):
    """Views of each item, each weighted by `decay` to the power of the number of views since."""

    items: int = static()
    decay: float = 1.0

    def transform(self, history: Array) -> Array:
        age = jnp.arange(history.shape[1], dtype=jnp.float32)[::-1]
        return tally(history, self.decay**age, self.items)


class SVD(Feature):
    """log(1 + views), projected on the training log's top right singular vectors."""

    components: Array  # [N, F]

    @classmethod
    def fit(cls, histories: np.ndarray, items: int, rank: int) -> Self:
        if not 1 <= rank <= items:
            raise UserError(f"The rank of an SVD must be between 1 and the {items} items, not {rank}.")
        views = count_matrix(histories, items).log1p()
        return cls(jnp.asarray(top_eigenvectors(views.T @ views, rank).astype(np.float32)))

    def transform(self, history: Array) -> Array:
        # Sharing an item's log(1 + views) among its views costs H², whatever the size of the catalogue.
        repeats = (history[:, :, None] == history[:, None, :]).sum(-1, dtype=jnp.float32)
        share = jnp.where(history == PADDING, 0, jnp.log1p(repeats) / repeats)
        return (share[:, :, None] * self.components[history]).sum(1)

    def scores(self, history: Array) -> Array:
        return jnp.matmul(self.transform(history), self.components.T, precision="highest")


def tally(history: Array, weights: Array, items: int) -> Array:
    """[B, N] the sum of `weights` (broadcast to [B, any]) over each item's places in `history` [B, any]."""
    rows = jnp.arange(history.shape[0])[:, None]
    totals = jnp.zeros((history.shape[0], items), jnp.float32)
    return totals.at[rows, history].add(jnp.where(history == PADDING, 0, weights))
