"""Putting a log in order, and dropping its duplicates and its rare users and items."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.core.errors import UserError
from jaxrec.data.interactions import Interactions
from jaxrec.data.settings import DataSettings

KEPT, RARE_USER, RARE_ITEM = np.arange(3, dtype=np.int8)
HASH_FACTOR = 6364136223846793005  # any large odd number


def in_time_order(log: Interactions) -> Interactions:
    """Sorts by user, then by time. Ties keep the order of the file."""
    log = log.take(_grouping_order(log.user))
    # As the real and imaginary parts of one number, user and time are sorted in a single pass. With the
    # rows already grouped by user, that is far faster than `np.lexsort`.
    return log.take(np.argsort(log.user + 1j * log.time, kind="stable"))


def without_duplicates(log: Interactions) -> Interactions:
    """Drops each row that has the user, item, time and labels of an earlier one."""
    # Comparing whole rows is slow, so each is hashed to a number, and only rows that share one are compared.
    hashes = log.user.astype(np.int64)
    for column in (log.item, log.time.view(np.int64)):
        hashes *= HASH_FACTOR
        hashes += column
    ordered = np.sort(hashes)
    shared = pa.array(ordered[1:][ordered[1:] == ordered[:-1]])
    suspect = np.flatnonzero(pc.is_in(hashes, shared).to_numpy(zero_copy_only=False))
    some = log.take(suspect)
    repeated = np.zeros(len(log), bool)
    repeated[suspect] = pd.DataFrame(some.labels).assign(u=some.user, i=some.item, t=some.time).duplicated()
    return log.drop(repeated, "exact duplicate")


def without_rare(log: Interactions, settings: DataSettings) -> Interactions:
    """Keeps the largest part of a log in which every user and item has `min_interactions` rows."""
    least = settings.min_interactions
    fate = _fates(log, least)
    if _longest_history(log, fate) < 2 * settings.slate_size:
        raise UserError(_too_little(log, fate, settings))
    if log.labels[:, 0].any() and not log.labels[fate == KEPT, 0].any():
        best = _highest(least, lambda value: log.labels[_fates(log, value) == KEPT, 0].any())
        raise UserError(
            f"No click is left after filtering with data.min_interactions={least}: all "
            f"{log.labels[:, 0].sum():,} are of rare users or items. data.min_interactions={best} keeps some."
        )
    log = log.drop(fate == RARE_USER, f"user with fewer than {least} rows")
    log = log.drop(fate[fate != RARE_USER] == RARE_ITEM, f"item with fewer than {least} rows")
    user, user_ids = _renumbered(log.user, log.user_ids)
    item, item_ids = _renumbered(log.item, log.item_ids)
    return replace(log, user=user, user_ids=user_ids, item=item, item_ids=item_ids)


def _grouping_order(codes: np.ndarray) -> np.ndarray:
    """A stable argsort of int32 codes, done faster by sorting 64-bit numbers made of code and position."""
    packed = codes.astype(np.int64) << 32 | np.arange(len(codes))
    packed.sort()
    return packed.astype(np.int32)


def _fates(log: Interactions, least: int) -> np.ndarray:
    """[L] whether each row is kept or why not. Dropping a user can make an item rare, so it repeats."""
    fate = np.full(len(log), KEPT, np.int8)
    rows, user, item = np.arange(len(log), dtype=np.int32), log.user, log.item
    while True:
        rare_user, rare_item = (np.bincount(user) < least)[user], (np.bincount(item) < least)[item]
        kept = np.flatnonzero(~(rare_user | rare_item))
        if len(kept) == len(rows):
            return fate
        fate[rows] = np.where(rare_user, RARE_USER, np.where(rare_item, RARE_ITEM, KEPT))
        rows, user, item = rows[kept], user[kept], item[kept]


def _renumbered(codes: np.ndarray, ids: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Numbers the ids in use by length, then spelling, so that 9 precedes 10 and row order is irrelevant."""
    used = np.flatnonzero(np.bincount(codes))
    keys = pa.table({"length": pc.utf8_length(ids.take(used)), "id": ids.take(used)})
    used = used[pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()]
    number = np.zeros(len(ids), np.int32)
    number[used] = np.arange(len(used))
    return number[codes], ids.take(used)


def _longest_history(log: Interactions, fate: np.ndarray) -> int:
    return int(np.bincount(log.user[fate == KEPT]).max(initial=0))


def _highest(limit: int, works: Callable[[int], bool | np.bool]) -> int:
    """The highest minimum below `limit` that works, given that 1 does and that a lower one keeps more."""
    return bisect_left(range(1, limit), True, key=lambda least: not works(least))


def _too_little(log: Interactions, fate: np.ndarray, settings: DataSettings) -> str:
    """Why the filter left too little to fit on, and the settings that would leave enough."""
    needed = 2 * settings.slate_size  # a slate to fit on and one to hold out
    problem = f"No user has the {needed} rows for two slates" if (fate == KEPT).any() else "Nothing is left"
    problem += f" after filtering {len(log):,} rows with data.min_interactions={settings.min_interactions}."
    longest = _longest_history(log, _fates(log, 1))
    if longest < needed:
        advice = f"Try data.min_interactions=1 and data.slate_size={longest // 2}."
        if longest == 1:
            advice = "A log needs one row for each interaction, and so several for a user."
        return f"{problem} No value would work alone: the most active user has {longest}. {advice}"
    limit = min(settings.min_interactions, longest + 1)
    best = _highest(limit, lambda least: _longest_history(log, _fates(log, least)) >= needed)
    left = (_fates(log, best) == KEPT).sum()
    return f"{problem} data.min_interactions={best} is the highest that works, and keeps {left:,} rows."
