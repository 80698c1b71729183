"""Returns and advantages along T consecutive steps. Time is the first axis, and any others are batched."""

import chex
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike


def generalised_advantages(errors: Array, ended: Array, decay: ArrayLike) -> Array:
    """[T, ...] GAE (Schulman et al., 2016): each step's sum of its session's later TD `errors` [T, ...].

    `decay` is γ λ. `ended` [T, ...] marks the last step of a session, whatever ended it. Whether that step
    bootstraps is already in its error, r + `Transition.discount` × V(s') − V(s).
    """
    chex.assert_equal_shape([errors, ended])

    def earlier(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        error, last = step
        advantage = error + jnp.where(last, 0, decay * later).astype(error.dtype)
        return advantage, advantage

    return lax.scan(earlier, jnp.zeros_like(errors[0]), (errors, ended), reverse=True)[1]
