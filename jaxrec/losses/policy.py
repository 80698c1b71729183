"""Pieces of policy gradients. Any leading axes are batched."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

LARGEST_LOG_RATIO = 10.0  # a slate's probability is a product, and its ratio can overflow


def clipped_surrogate(log_ratio: Array, advantage: Array, clip: ArrayLike) -> Array:
    """PPO's loss: nothing is gained by moving an action's probability more than `clip` of the way."""
    ratio = jnp.exp(jnp.minimum(log_ratio, LARGEST_LOG_RATIO))
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def top_k_multiplier(share: Array, size: int) -> Array:
    """Chen et al.'s λ: how the chance of a place in a slate of `size` grows with an item's `share`."""
    return size * (1 - share) ** (size - 1)


def inclusion_chances(shares: Array) -> Array:
    """[..., K] about how likely each item of a slate was to be in it, from their softmax `shares` in order.

    Drawing without replacement is drawing again until a new item comes. Given the slate, the number of draws
    is about the sum of 1 / the share that was left at each turn.
    """
    left = 1 - (shares.cumsum(-1) - shares)
    draws = (1 / jnp.maximum(left, 1e-6)).sum(-1, keepdims=True)
    return -jnp.expm1(draws * jnp.log1p(-shares))
