"""Putting a log in order, and dropping its duplicates and its rare users and items."""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.core.errors import UserError
from jaxrec.data.log import Log
from jaxrec.data.settings import DataSettings

KEPT, RARE_USER, RARE_ITEM = np.arange(3, dtype=np.int8)
HASH_FACTOR = 6364136223846793005  # any large odd number


def in_time_order(log: Log) -> Log:
    """Sorts by user, then by time. Ties keep the order of the file."""
    log = log.take(_grouping_order(log.user))
    # Complex numbers sort by real, then imaginary part. On grouped rows this is far faster than lexsort.
    return log.take(np.argsort(log.user + 1j * log.time, kind="stable"))


def without_duplicates(log: Log) -> Log:
    """Drops each row that has the user, item, time and labels of an earlier one."""
    # Sorting plain numbers is fast, so only rows that share a hash are really compared.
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


def without_rare(log: Log, settings: DataSettings) -> Log:
    """Keeps the largest part of a log in which every user and item has `min_interactions` rows."""
    least = settings.min_interactions
    fate = _fates(log, least)
    if _longest_history(log, fate) < 2 * settings.slate_size:
        guessed = [note for note in log.notes if "--columns" in note]  # which may be the real cause
        raise UserError(" ".join([_too_little(log, fate, settings), *guessed]))
    log = log.drop(fate == RARE_USER, f"user with fewer than {least} rows")
    log = log.drop(fate[fate != RARE_USER] == RARE_ITEM, f"item with fewer than {least} rows")
    user, user_ids = _renumbered(log.user, log.user_ids)
    item, item_ids = _renumbered(log.item, log.item_ids)
    return replace(log, user=user, user_ids=user_ids, item=item, item_ids=item_ids)


def _grouping_order(codes: np.ndarray) -> np.ndarray:
    """A stable argsort of int32 codes. Sorting them with their positions packed in is faster."""
    packed = codes.astype(np.int64) << 32 | np.arange(len(codes))
    packed.sort()
    return packed.astype(np.int32)


def _fates(log: Log, least: int) -> np.ndarray:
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


def _longest_history(log: Log, fate: np.ndarray) -> int:
    return int(np.bincount(log.user[fate == KEPT]).max(initial=0))


def _too_little(log: Log, fate: np.ndarray, settings: DataSettings) -> str:
    """Why the filter left too little to fit on, and the settings that would leave enough."""
    needed = 2 * settings.slate_size  # a slate to fit on and one to hold out
    problem = f"No user has the {needed} rows for two slates" if (fate == KEPT).any() else "Nothing is left"
    problem += f" after filtering {len(log):,} rows with data.min_interactions={settings.min_interactions}."
    longest = _longest_history(log, _fates(log, 1))
    if longest < needed:
        advice = f"Try data.min_interactions=1 and data.slate_size={longest // 2}." if longest > 1 else ""
        return f"{problem} No value would work alone: the most active user has {longest}. {advice}".strip()
    values = range(1, min(settings.min_interactions, longest + 1))
    best = bisect_left(values, True, key=lambda least: _longest_history(log, _fates(log, least)) < needed)
    left = (_fates(log, best) == KEPT).sum()
    return f"{problem} data.min_interactions={best} is the highest that works, and keeps {left:,} rows."
