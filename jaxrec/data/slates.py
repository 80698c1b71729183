"""Cutting each user's rows into slates, with their histories and the held-out split."""

from typing import NamedTuple

import numpy as np

from jaxrec.data.events import Events
from jaxrec.data.interactions import Interactions


class Slates(NamedTuple):
    """The fields of `Dataset` that have these names."""

    user: np.ndarray
    slate: np.ndarray
    labels: np.ndarray
    held_out: np.ndarray
    unseen: np.ndarray
    clicked: np.ndarray
    history_start: np.ndarray
    history_end: np.ndarray


def cut(log: Interactions, size: int, events: Events, holdout: float) -> Slates:
    """Cuts a log in user and time order into slates of `size`. A user's short last slate is left out.

    `events` are the same rows before any negatives were sampled.
    """
    rows = np.bincount(log.user)  # [U]
    slates = rows // size  # [U]
    user = np.repeat(np.arange(len(rows), dtype=np.int32), slates)  # [R]
    first = (np.cumsum(slates) - slates)[user]  # [R] the first slate of the same user
    turn = np.arange(len(user)) - first
    start = (np.cumsum(rows) - rows)[user] + turn * size
    shown = start[:, None] + np.arange(size)  # [R, K] rows of the log
    slate, labels = log.item[shown], log.labels[shown]

    copies = rows // (events.end - events.start)  # [U] of each event, its negatives included
    known = ((events.held_out if holdout else events.validation) - events.start) * copies
    unseen = np.arange(size) >= (known[user] - turn * size)[:, None]
    last_of_several = (turn > 0) & (turn == slates[user] - 1)
    clicks = labels[..., 0].sum(axis=1)
    clicks_before = (np.cumsum(clicks) - clicks).astype(np.int32)
    return Slates(
        user=user,
        slate=slate,
        labels=labels,
        held_out=(unseen[:, -1] | last_of_several) & (holdout > 0),
        unseen=unseen,
        clicked=slate[labels[..., 0]],
        history_start=clicks_before[first],
        history_end=clicks_before,
    )
