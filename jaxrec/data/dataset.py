"""A log after filtering and cutting: the arrays that a simulator is fitted on."""

from dataclasses import dataclass

import numpy as np

from jaxrec.data.events import Events


@dataclass(frozen=True)
class Dataset:
    """R rows, each a user, K items shown together and what the user did with them.

    Users are numbered 0..U-1 and items 0..N-1. Rows are sorted by user, then by time.
    The history of row r is `clicked[history_start[r]:history_end[r]]`: all that its user clicked in
    earlier rows, oldest first. Storing bounds keeps memory independent of the history's length.
    """

    name: str
    user_ids: np.ndarray  # [U] text, as the log spelt them
    item_ids: np.ndarray  # [N] text
    titles: np.ndarray  # [N] text, empty where unknown
    user_features: np.ndarray  # [U, Fu] float32 metadata of about unit scale; Fu may be 0
    item_features: np.ndarray  # [N, Fi] likewise
    behaviours: tuple[str, ...]  # B names; the first is the click

    user: np.ndarray  # [R] int32
    slate: np.ndarray  # [R, K] int32
    labels: np.ndarray  # [R, K, B] bool
    held_out: np.ndarray  # [R] bool: it reaches into held-out events, or is the last of a user's several
    unseen: np.ndarray  # [R, K] bool: this place lies among held-out events, or else among validation's

    clicked: np.ndarray  # [C] int32
    history_start: np.ndarray  # [R] int32
    history_end: np.ndarray  # [R] int32

    events: Events  # the log's own rows
    rated: bool  # the label is a rating, which people give to items that they chose
    negatives: int  # sampled for each row of a log of clicks alone; 0 for any other log

    interactions: int  # rows of the log that passed the filter
    dropped: dict[str, int]  # reason -> rows; these and `interactions` add up to the rows read
    notes: tuple[str, ...]  # how each column was understood, and what was assumed
