"""Features by name."""

import re

import numpy as np
from jax import Array

from jaxrec.core.errors import UserError, unknown
from jaxrec.core.experience import PADDING
from jaxrec.features.linear import DECAY, SVD, Counts, Feature
from jaxrec.features.sublinear import EntiretyPlan, SubLinEmb

FEATURE_NAMES = (
    "counts",
    "recency",
    "svd-5",
    "svd-20",
    "svd-50",
    "sublinemb-50",
    "sublinemb-150",
    "sublinemb-500",
    "sublinemb-5k",
    "entirety",
)


def fit_features(name: str, histories: np.ndarray | Array, items: int, seed: int = 0) -> Feature:
    """Fits one of `FEATURE_NAMES`, or another size such as "svd-32", on training `histories` [U, H]."""
    histories = np.asarray(histories)
    if histories.ndim != 2 or histories.size == 0 or histories.dtype.kind != "i":
        raise UserError("Features are fitted on a table of item numbers, with one row a training user.")
    if histories.min() < PADDING or histories.max() >= items:
        raise UserError(f"The histories hold an item outside 0 to {items - 1}.")
    if name in ("counts", "recency"):
        return Counts(items, DECAY if name == "recency" else 1.0)
    if name == "entirety":
        return EntiretyPlan.fit(histories, items, seed=seed)
    sized = re.fullmatch(r"(svd|sublinemb)-(\d+)(k?)", name)
    if not sized:
        raise unknown("feature", name, FEATURE_NAMES)
    size = int(sized[2]) * (1000 if sized[3] else 1)
    if sized[1] == "svd":
        return SVD.fit(histories, items, size)
    return SubLinEmb.fit(histories, items, size, seed=seed)
