"""The sublinear expectation, estimated by max-mean (Eqs. 7 to 11 of the value-distribution paper).

Blocks are consecutive, so order the samples by what sets their regimes apart. Shuffled blocks give only
the mean plus noise.
"""

import jax.numpy as jnp
from jax import Array

from jaxrec.core.errors import UserError


def in_blocks(samples: Array, blocks: int) -> Array:
    """Reshapes `samples` [n, ...] to [blocks, n / blocks, ...]."""
    if not 1 <= blocks <= len(samples) or len(samples) % blocks:
        raise UserError(f"Cannot cut {len(samples)} samples into {blocks} equal blocks.")
    return samples.reshape(blocks, len(samples) // blocks, *samples.shape[1:])


def max_mean(samples: Array, blocks: int) -> Array:
    """The upper expectation of `samples` [n, ...]: the largest block mean. The lower is -max_mean(-x)."""
    return in_blocks(samples, blocks).mean(1).max(0)


def min_max_loss(predictions: Array, targets: Array, blocks: int) -> Array:
    """The largest block's mean squared error, for arrays [n, ...]. Minimise it like any loss (Eq. 11)."""
    if predictions.shape != targets.shape:
        raise UserError(f"Predictions have shape {predictions.shape}, but targets {targets.shape}.")
    return max_mean(jnp.square(predictions - targets).reshape(len(targets), -1).mean(1), blocks)
