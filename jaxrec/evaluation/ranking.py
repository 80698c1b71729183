"""HR@K: how often the item that a user went on to view is among the K best scored."""

import numpy as np
from jax import Array

from jaxrec.core.errors import UserError


def hits(scores: np.ndarray | Array, targets: np.ndarray, k: int) -> np.ndarray:
    """[B] whether each of `targets` [B] is in the top `k` of `scores` [B, N]. The mean is HR@K.

    A tie counts as the chance of a hit when it is broken at random, so item numbers never matter.
    """
    scores, targets = np.asarray(scores), np.asarray(targets)
    if scores.ndim != 2 or targets.shape != scores.shape[:1] or not len(targets):
        raise UserError(f"HR@K needs scores [B, N] and targets [B], not {scores.shape} and {targets.shape}.")
    if k < 1:
        raise UserError(f"The K of HR@K must be at least 1, not {k}.")
    if targets.min() < 0 or targets.max() >= scores.shape[1]:
        raise UserError(f"A target is outside the {scores.shape[1]} scored items.")
    if np.isnan(scores).any():
        raise UserError("The scores hold NaN.")
    own = np.take_along_axis(scores, targets[:, None], axis=1)
    return np.clip((k - (scores > own).sum(1)) / (scores == own).sum(1), 0, 1)
