"""Distributions of returns, held as M quantiles."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def quantile_levels(count: int) -> Array:
    """The probabilities [M] that `count` quantiles stand for: the midpoints of equal slices."""
    return (jnp.arange(count) + 0.5) / count


def quantile_huber(estimate: Array, target: Array, threshold: ArrayLike = 1.0) -> Array:
    """Quantile regression of `estimate` [M] on the samples `target` [any] (Dabney et al., 2018).

    Threshold 0 is the absolute error, which finds quantiles. One above every error finds expectiles.
    """
    chex.assert_rank([estimate, target], 1)
    errors = target[None, :] - estimate[:, None]
    size = jnp.abs(errors)
    inner = jnp.minimum(size, threshold)
    huber = jnp.where(jnp.equal(threshold, 0), size, inner * (size - inner / 2))
    weights = jnp.abs(quantile_levels(len(estimate))[:, None] - (errors < 0))
    return (weights * huber).mean(1).sum()


def cvar_weights(count: int, share: ArrayLike) -> Array:
    """Weights [M] on quantiles that average the worst `share` of outcomes. A share of 1 is the mean."""
    return jnp.divide(jnp.clip(share * count - jnp.arange(count), 0, 1), share * count)
