"""Logs in RecoGym's columns: generating them, reading them, and turning them into arrays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxrec.core.errors import UserError
from jaxrec.core.files import user_path
from jaxrec.data.names import plain
from jaxrec.data.reading import open_table
from jaxrec.data.values import Column
from jaxrec.envs.recogym.dynamics import HISTORY_LENGTH
from jaxrec.envs.recogym.events import NOBODY, Events, Policy, stream_events
from jaxrec.features.matrices import histories_at

KINDS = pd.CategoricalDtype(["bandit", "organic"])
NUMBERS = {"t": "float32", "u": "int32", "v": "Int32", "a": "Int32", "c": "float32", "ps": "float32"}
MOST_USERS = NOBODY // 2  # lanes run ahead of the last user, and their numbers must not overflow


class Impressions(NamedTuple):
    """A log's impressions, by user and then in order. Unless `left`, a row's successor is the next row."""

    user: np.ndarray  # [T]
    history: np.ndarray  # [T, H] the views strictly before the impression
    action: np.ndarray  # [T]
    click: np.ndarray  # [T] bool
    propensity: np.ndarray  # [T] the logging policy's probability of the action; NaN if not logged
    left: np.ndarray  # [T] bool: the user's last impression


def generate_log(env: Any, users: int, policy: Policy | None = None, seed: int = 0) -> Iterator[pd.DataFrame]:
    """Yields the rows of `users` users in order, a few hundred whole users at a time.

    The policy is uniform unless given. With the same seed and kind of device, a smaller log is the start
    of a larger one.
    """
    if not 1 <= users <= MOST_USERS:
        raise UserError(f"The number of users must be between 1 and {MOST_USERS:,}, not {users:,}.")
    rows = 0
    for events in stream_events(env.dynamics, users, policy, jax.random.key(seed)):
        if not 0 <= events.item.min() <= events.item.max() < env.settings.num_products:
            raise UserError(f"The policy showed an item outside 0 to {env.settings.num_products - 1}.")
        yield _frame(events, rows)
        rows += len(events.user)


def _frame(events: Events, first_row: int) -> pd.DataFrame:
    user, time, organic, item, click, propensity = map(np.asarray, events)
    columns = {
        "t": time,
        "u": user,
        "z": pd.Categorical.from_codes(organic.astype(np.int8), dtype=KINDS),
        "v": pd.arrays.IntegerArray(item, ~organic, copy=True),
        "a": pd.arrays.IntegerArray(item, organic, copy=True),
        "c": np.where(organic, np.float32("nan"), click),
        "ps": np.where(organic, np.float32("nan"), propensity),
        "ps-a": pd.Categorical.from_codes(-organic.astype(np.int8), ["()"]),
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(first_row, first_row + len(user), name=""))


def read_log(path: Path | str) -> pd.DataFrame:
    """Reads a log written by RecoGym or by `write_log`, without the column `ps-a`."""
    path, names = user_path(path), ["t", "u", "z", "v", "a", "c", "ps"]
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    with open_table(path, "utf-8", [{"u"}, {"z"}]) as table:
        header = [plain(name) for name in table.header]
        if missing := [name for name in names if name not in header]:
            raise UserError(f"{path} has no column {missing[0]!r}. The log needs {', '.join(names)}.")
        columns = table.read([header.index(name) for name in names]).columns
    log = pd.DataFrame()
    for name, cells in zip(names, columns, strict=True):
        column = Column(path.name, name, cells)
        values = pd.Series(column.numbers()) if name in NUMBERS else column.text().to_pandas().str.lower()
        if name in ("u", "v", "a"):
            given = values.fillna(np.inf if name == "u" else 0).to_numpy()
            if (wrong := (given != given.round()) | (abs(given) >= 2**31)).any():
                column.refuse(wrong, "is not a whole number of 32 bits.")
        log[name] = values.astype(NUMBERS.get(name, "string"))
    organic, bandit = log["z"].isin(["organic"]), log["z"].isin(["bandit"])
    for valid, fault in [
        (organic | bandit, "z is neither 'organic' nor 'bandit'"),
        (~organic | (log["v"].fillna(-1) >= 0), "an organic row has no item in v"),
        (~bandit | (log["a"].fillna(-1) >= 0), "a bandit row has no item in a"),
        (~bandit | log["c"].isin([0, 1]), "a bandit row's c is neither 0 nor 1"),
    ]:
        if not valid.all():
            raise UserError(f"In row {np.argmin(valid.to_numpy(bool))} of {path}, {fault}.")
    return log.astype({"z": KINDS})


def impressions(log: pd.DataFrame) -> Impressions:
    """Every impression of a log. A user's terminal row, for which no click was drawn, is left out."""
    log = log.sort_values("u", kind="stable")
    user, organic = log["u"].to_numpy(), (log["z"] == "organic").to_numpy()
    click = (log["c"] == 1).to_numpy(bool, na_value=False)
    shown = ~organic & (click | ~_is_last(user))
    views_before = np.cumsum(organic) - organic
    first_view = views_before[np.searchsorted(user, user[shown])]
    views = log["v"][organic].to_numpy(np.int32)
    return Impressions(
        user=user[shown],
        history=histories_at(views, first_view, views_before[shown], HISTORY_LENGTH),
        action=log["a"][shown].to_numpy(np.int32),
        click=click[shown],
        propensity=log["ps"][shown].to_numpy(np.float32, na_value=np.nan),
        left=_is_last(user[shown]),
    )


def final_views(log: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """For each user with two views or more, the history [U, H] before the final view, and that view [U]."""
    organic = log[log["z"] == "organic"].sort_values("u", kind="stable")
    views = organic["v"].to_numpy(np.int32)
    _, first, count = np.unique(organic["u"], return_index=True, return_counts=True)
    first, last = first[count > 1], (first + count - 1)[count > 1]
    return histories_at(views, first, last, HISTORY_LENGTH), views[last]


def _is_last(user: np.ndarray) -> np.ndarray:
    return np.diff(user, append=user[-1:] + 1) != 0
