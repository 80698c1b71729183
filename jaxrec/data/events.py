"""The rows that a log really holds, and which of them are trained on."""

from typing import NamedTuple, Self

import numpy as np

VALIDATION_ONE_IN = 10


class Events(NamedTuple):
    """L rows by user, then by time. Unlike slates, they leave no row out and hold no sampled negative.

    User u trains on rows `start[u]` to `held_out[u]` - 1. The last of those, from `validation[u]` on, decide
    when a fit stops. Rows from `held_out[u]` to `end[u]` - 1 are only scored.
    """

    item: np.ndarray  # [L] int32
    click: np.ndarray  # [L] bool
    start: np.ndarray  # [U] int32
    validation: np.ndarray  # [U] int32
    held_out: np.ndarray  # [U] int32
    end: np.ndarray  # [U] int32

    @classmethod
    def of(cls, user: np.ndarray, item: np.ndarray, click: np.ndarray, holdout: float) -> Self:
        """Holds out the last `holdout` share of each user's rows, rounded down."""
        rows = np.bincount(user)
        training = rows - np.floor(rows * holdout + 1e-9)
        end = np.cumsum(rows)
        held_out = end - rows + training
        bounds = end - rows, held_out - np.ceil((training - 1) / VALIDATION_ONE_IN), held_out, end
        return cls(item, click, *(x.astype(np.int32) for x in bounds))

    def users(self) -> np.ndarray:
        """[L] each row's user."""
        return np.repeat(np.arange(len(self.start), dtype=np.int32), self.end - self.start)

    def between(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The numbers of the rows `first[i]` to `last[i]` - 1, for each i in turn."""
        counts = last - first
        offsets = np.repeat((first - (np.cumsum(counts) - counts)).astype(np.int32), counts)
        return np.arange(len(offsets), dtype=np.int32) + offsets

    def training_clicks(self) -> np.ndarray:
        """The numbers of the training rows that are clicks."""
        rows = self.between(self.start, self.held_out)
        return rows[self.click[rows]]

    def clicks_before(self) -> np.ndarray:
        """[L + 1] how many of all earlier rows are clicks. It turns a row into a place in `item[click]`."""
        return np.pad(np.cumsum(self.click, dtype=np.int32), (1, 0))

    def repeat_share(self) -> float:
        """The share of training clicks that fall on an item which their user had clicked before."""
        rows = self.training_clicks()
        pairs = np.sort(self.users()[rows].astype(np.int64) << 32 | self.item[rows])
        return float((pairs[1:] == pairs[:-1]).sum() / max(len(pairs), 1))
