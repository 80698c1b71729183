"""Temporal-difference losses, each for one sample. Batch them with `jax.vmap`.

A value is a scalar, or a vector [M] of quantiles when `distance` is a quantile loss. `discount` is
gamma, or 0 once the user has left. Targets never receive a gradient. Equation numbers are those of
"Value Function Decomposition in Markov Recommendation Process".
"""

from collections.abc import Callable

import chex
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike

Distance = Callable[[Array, Array], Array]


def squared(estimate: Array, target: Array) -> Array:
    chex.assert_equal_shape([estimate, target])
    return jnp.sum((target - estimate) ** 2)


def vtd(v: Array, reward: Array, discount: Array, next_v: Array, distance: Distance = squared) -> Array:
    """Standard TD for V (Eq. 3): V(s) against r + γ V(s')."""
    return _bootstrapped(v, reward, discount, next_v, distance)


def qtd(q: Array, reward: Array, discount: Array, next_q: Array, distance: Distance = squared) -> Array:
    """Standard TD for Q (Eq. 5): Q(s, a) against r + γ Q(s', a')."""
    return _bootstrapped(q, reward, discount, next_q, distance)


def action_td(q: Array, reward: Array, discount: Array, next_v: Array, distance: Distance = squared) -> Array:
    """actionTD (Eq. 14): Q(s, a) against r + γ V(s'), free of the next action's randomness."""
    return _bootstrapped(q, reward, discount, next_v, distance)


def state_td(v: Array, q: Array, beta: ArrayLike = 1.0, distance: Distance = squared) -> Array:
    """β-weighted stateTD (Eq. 18): V(s) against Q(s, a), free of the user's randomness."""
    chex.assert_rank(beta, 0)
    return distance(v, stop_gradient(q)) * stop_gradient(beta)


def _bootstrapped(value: Array, reward: Array, discount: Array, after: Array, distance: Distance) -> Array:
    chex.assert_rank([reward, discount], 0)
    return distance(value, stop_gradient(reward + discount * after))
