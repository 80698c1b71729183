"""Fuzzy c-means under one shared Mahalanobis metric (Eqs. 1 to 4 of the value-distribution paper).

Shapes: B points, D dimensions, C clusters.
"""

import functools
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.trees import Tree

NEAREST = 1e-30  # the squared distance of a point that lies on a centre, so that its logarithm is finite


class FuzzyClusters(Tree):
    mean: Array  # [D]
    whitener: Array  # [D, D] turns Mahalanobis distances into Euclidean ones
    centres: Array  # [C, D] whitened
    fuzziness: float  # the exponent m

    @classmethod
    def fit(
        cls,
        points: np.ndarray | Array,
        clusters: int = 20,
        fuzziness: float = 1.05,
        ridge: float = 1e-6,
        iterations: int = 100,
        seed: int = 0,
    ) -> Self:
        """Fits on `points` [B, D], with `ridge` added to the diagonal of their covariance.

        The usual fuzziness of 2 gives uniform memberships in 50 dimensions, hence the default.
        """
        data = np.asarray(points, np.float64)
        if not 1 <= clusters <= len(data):
            raise UserError(f"Cannot form {clusters} clusters from {len(data)} users.")
        if not fuzziness > 1:
            raise UserError(f"The fuzziness must be above 1, not {fuzziness}.")
        if not np.isfinite(data).all():
            raise UserError("The points to cluster must be finite.")
        centred = data - data.mean(0)
        variances, axes = np.linalg.eigh(centred.T @ centred / max(len(data) - 1, 1))
        if not variances[0] + ridge > 1e-12 * variances[-1]:
            raise UserError(f"The covariance of the points is singular. Give a ridge above {ridge:g}.")
        whitener = axes / np.sqrt(variances + ridge)
        white = centred @ whitener
        start = white[np.random.default_rng(seed).choice(len(data), clusters, replace=False)]
        single = functools.partial(jnp.asarray, dtype=jnp.float32)
        model = cls(single(data.mean(0)), single(whitener), single(start), fuzziness)
        return _alternate(model, single(data), iterations)

    def whiten(self, points: Array) -> Array:
        return jnp.matmul(points - self.mean, self.whitener, precision="highest")

    def transform(self, points: Array) -> Array:
        """[B, C] memberships, which sum to 1 for each point (Eq. 4)."""
        return jnp.exp(self._log_memberships(self.whiten(points)))

    def objective(self, points: Array) -> Array:
        """What fitting minimises (Eq. 2)."""
        return (self.transform(points) ** self.fuzziness * self._distances(self.whiten(points))).sum()

    def _distances(self, white: Array) -> Array:
        return jnp.maximum(jnp.square(white[:, None] - self.centres).sum(-1), NEAREST)

    def _log_memberships(self, white: Array) -> Array:
        # In logarithms, because the power 1 / (m - 1) overflows for m near 1.
        return jax.nn.log_softmax(-jnp.log(self._distances(white)) / (self.fuzziness - 1))


@jax.jit
def _alternate(start: FuzzyClusters, points: Array, iterations: int) -> FuzzyClusters:
    white = start.whiten(points)

    def move_centres(_: int, model: FuzzyClusters) -> FuzzyClusters:
        weights = jax.nn.softmax(model.fuzziness * model._log_memberships(white), axis=0)  # Eq. 3
        return model.replace(centres=jnp.matmul(weights.T, white, precision="highest"))

    return jax.lax.fori_loop(0, iterations, move_centres, start)
