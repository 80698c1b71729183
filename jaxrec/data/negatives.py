"""Unclicked items for a log that records only what its users liked."""

from dataclasses import replace

import numpy as np

from jaxrec.core.errors import UserError
from jaxrec.data.interactions import Interactions


def with_negatives(log: Interactions, count: int, seed: int) -> Interactions:
    """Puts `count` unclicked rows around each row, with items drawn evenly from those its user never has."""
    rng = np.random.default_rng(seed)
    items = len(log.item_ids)
    owned = np.sort(log.user.astype(np.int64) * items + log.item)  # cells of the [U, N] grid
    owned = owned[np.r_[True, owned[1:] != owned[:-1]]]
    free = items - np.bincount(owned // items)  # [U]
    if not free.any():
        raise UserError(
            "Every row is a click and every user has every item, so there are no negatives to sample."
        )

    copies = np.where(free[log.user] > 0, 1 + count, 1)  # [L]
    negative = np.ones(copies.sum(), bool)
    negative[np.cumsum(copies) - copies + rng.integers(copies)] = False  # the click gets a random place
    log = log.take(np.repeat(np.arange(len(log)), copies))

    # Number the free cells of the whole grid in order, and draw one of those in the user's row. Its position
    # in the grid is that number plus the count of owned cells before it.
    user = log.user[negative]
    draw = (np.cumsum(free) - free)[user] + rng.integers(free[user])
    cell = draw + np.searchsorted(owned - np.arange(len(owned)), draw, side="right")
    item = log.item.copy()
    item[negative] = cell % items
    return replace(log, item=item, labels=log.labels & ~negative[:, None]).noting(
        f"Every row is a click, so {count} unclicked item(s) were sampled for each (data.negatives). "
        "The scores of the fit reflect that ratio, not real behaviour."
    )
