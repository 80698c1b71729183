"""Pieces of policy gradients. Each works entry by entry."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

LARGEST_LOG_RATIO = 10.0  # a slate's probability is a product, and its ratio can overflow


def clipped_surrogate(log_ratio: Array, advantage: Array, clip: ArrayLike) -> Array:
    """PPO's loss: nothing is gained by moving an action's probability more than `clip` of the way."""
    ratio = jnp.exp(jnp.minimum(log_ratio, LARGEST_LOG_RATIO))
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)


def top_k_multiplier(log_share: Array, size: int) -> Array:
    """d log α / d log π, where α = 1 − (1 − π)^K is the chance of a place in a slate of `size` K.

    It is Chen et al.'s K (1 − π)^(K − 1), times π / α because the items come from slates, not single draws.
    """
    powers = (1 - jnp.exp(log_share))[..., None] ** jnp.arange(size)  # their sum is α / π, even as π nears 0
    return size * powers[..., -1] / powers.sum(-1)
