"""Sublinear coding: the max-mean of what a user's neighbours view, and the plan that joins all features.

Shapes: B users, H views of history, N items, U training users, M neighbours, D dimensions of the SVD.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.experience import PADDING
from jaxrec.core.trees import static
from jaxrec.features.clustering import FuzzyClusters
from jaxrec.features.expectation import in_blocks
from jaxrec.features.linear import DECAY, SVD, Counts, Feature, tally
from jaxrec.features.matrices import count_matrix

RANK = 50
CLUSTERS = 20
ROWS_AT_ONCE = 128  # bounds the memory of the neighbour search


class SubLinEmb(Feature):
    """For each item, the max-mean of its view frequency among the M nearest training users.

    Neighbours are ordered by dominant cluster, then by distance, and cut into equal blocks.
    """

    svd: SVD
    clusters: FuzzyClusters
    positions: Array  # [U, D] whitened
    dominant: Array  # [U] each training user's strongest cluster
    viewed: Array  # [U, any] the distinct items of each training user, padded
    frequencies: Array  # [U, any] their shares of that user's views
    neighbours: int = static()
    blocks: int = static()

    @classmethod
    def fit(
        cls,
        histories: np.ndarray,
        items: int,
        neighbours: int = 150,
        blocks: int = 5,
        clusters: int = CLUSTERS,
        seed: int = 0,
    ) -> Self:
        if not 1 <= neighbours <= len(histories):
            raise UserError(f"Cannot find {neighbours} neighbours among {len(histories)} training users.")
        if blocks < 1 or neighbours % blocks:
            raise UserError(f"Cannot cut {neighbours} neighbours into {blocks} equal blocks.")
        svd = SVD.fit(histories, items, min(RANK, items))
        points = _directions(svd, histories)
        fuzzy = FuzzyClusters.fit(points, clusters, seed=seed)
        positions, dominant = _locate(fuzzy, points)
        viewed, frequencies = _view_frequencies(histories, items)
        return cls(svd, fuzzy, positions, dominant, viewed, frequencies, neighbours, blocks)

    def memberships(self, history: Array) -> Array:
        """[B, clusters] the users' fuzzy memberships."""
        return self.clusters.transform(_directions(self.svd, history))

    def transform(self, history: Array, own: Array | None = None) -> Array:
        """[B, N]. For training users, give their rows as `own` [B], so that none is its own neighbour."""
        if own is not None and self.neighbours == len(self.positions):
            raise UserError(f"A training user has only {self.neighbours - 1} neighbours.")
        position = self.clusters.whiten(_directions(self.svd, history))
        own = jnp.full(history.shape[0], -1) if own is None else own
        if jax.export.is_symbolic_dim(history.shape[0]):  # an exported policy's batch cannot be cut up
            return jax.vmap(self._code)(position, own)
        return jax.lax.map(lambda row: self._code(*row), (position, own), batch_size=ROWS_AT_ONCE)

    def _code(self, position: Array, own: Array) -> Array:
        """[N] for one user."""
        # Minus the squared distance, up to a constant.
        closeness = 2 * jnp.matmul(self.positions, position, precision="highest")
        closeness -= jnp.square(self.positions).sum(-1)
        closeness = jnp.where(jnp.arange(len(closeness)) == own, -jnp.inf, closeness)
        nearest = jax.lax.top_k(closeness, self.neighbours)[1]
        groups = in_blocks(nearest[jnp.argsort(self.dominant[nearest], stable=True)], self.blocks)
        # The same as `max_mean` of the neighbours' [M, N] frequencies, without forming them.
        viewed, shares = (table[groups].reshape(self.blocks, -1) for table in (self.viewed, self.frequencies))
        return tally(viewed, shares, len(self.svd.components)).max(0) / groups.shape[1]


class EntiretyPlan(Feature):
    """Linear, sublinear and sequential patterns side by side: SVD, memberships, SubLinEmb and recency."""

    sublinear: SubLinEmb
    recency: Counts
    blend: float = 1e-3  # the weight of SubLinEmb in `scores`: it mostly orders the items not yet viewed

    @classmethod
    def fit(cls, histories: np.ndarray, items: int, neighbours: int = 150, seed: int = 0) -> Self:
        return cls(SubLinEmb.fit(histories, items, neighbours, seed=seed), Counts(items, DECAY))

    def transform(self, history: Array) -> Array:
        sublinear = self.sublinear
        parts = (sublinear.svd.transform, sublinear.memberships, sublinear.transform, self.recency.transform)
        return jnp.concatenate([part(history) for part in parts], axis=-1)

    def scores(self, history: Array) -> Array:
        return self.recency.scores(history) + self.blend * self.sublinear.scores(history)


@jax.jit
def _directions(svd: SVD, history: Array) -> Array:
    """[B, D] SVD features at unit length, so that a long history does not set a user apart."""
    points = svd.transform(history)
    return points / jnp.maximum(jnp.linalg.norm(points, axis=-1, keepdims=True), 1e-6)


@jax.jit
def _locate(clusters: FuzzyClusters, points: Array) -> tuple[Array, Array]:
    return clusters.whiten(points), clusters.transform(points).argmax(-1)


def _view_frequencies(histories: np.ndarray, items: int) -> tuple[Array, Array]:
    counts = count_matrix(histories, items)
    distinct = np.diff(counts.indptr)
    filled = np.arange(max(distinct.max(), 1)) < distinct[:, None]
    viewed, views = np.full(filled.shape, PADDING, np.int32), np.zeros(filled.shape, np.float32)
    viewed[filled], views[filled] = counts.indices, counts.data
    return jnp.asarray(viewed), jnp.asarray(views / np.maximum(views.sum(1, keepdims=True), 1))
