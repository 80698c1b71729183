"""What the columns of a results table mean. The table has a row for each run. Nothing here needs JAX."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from jaxrec.core.errors import unknown
from jaxrec.evaluation.inference import UNBOUNDED, Bounds

REFERENCES = ("random", "popular", "constant", "oracle")  # a table need not have every one
PLANNER = "planner"  # a fifth, in the worlds that have one
# A fitted simulator with held-out clicks adds these figures, and those of two recommenders that only count.
REAL_FIGURES = ("ndcg", "recall", "validation_ndcg")
COUNTING = ("popular", "ease")
REAL_REFERENCES = tuple(f"{name}_{figure}" for figure in ("ndcg", "recall") for name in COUNTING)
UNFINISHED = ("running", "waiting")
BOUNDS: frozendict[str, Bounds] = frozendict(
    ctr=(0, 1), coverage=(0, 1), repeat_rate=(0, 1), depth=(1, np.inf), reward_var=(0, np.inf)
) | dict.fromkeys(REAL_FIGURES, (0, 1))


def reference_columns(table: pd.DataFrame) -> list[str]:
    """The columns that hold a reference policy's mean reward."""
    return [name for name in (*REFERENCES, PLANNER) if name in table]


def setting_columns(table: pd.DataFrame) -> list[str]:
    """The columns that hold a setting: the learner's name, and those with a dotted key."""
    return [name for name in table if name == "agent" or "." in str(name)]


def environment_keys(keys: Iterable[str]) -> list[str]:
    """The keys of the `env` section of the settings: the environment's name and its own settings."""
    return [key for key in keys if str(key).partition(".")[0] == "env"]


def bounds_of(metric: str, scores: np.ndarray) -> Bounds:
    """The range of a figure. Scores outside it are in the user's own unit, whose range is not known."""
    low, high = BOUNDS.get(metric, UNBOUNDED)
    return UNBOUNDED if np.any((scores < low) | (scores > high)) else (low, high)


def group_numbers(table: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """Numbers the combinations of the `by` columns in order of appearance. A missing value is a value."""
    if not by:
        return pd.Series(0, index=table.index)
    numbers = table.groupby(list(by), dropna=False, observed=True).ngroup()
    return pd.Series(pd.factorize(numbers)[0], index=table.index)


def shared_values(table: pd.DataFrame, group: pd.Series) -> pd.DataFrame:
    """A row for each group, with the values on which all its rows agree, and NaN for the others."""
    grouped = table.groupby(group)
    return grouped.first().astype(object).where(grouped.nunique() == 1)


def check_metric(table: pd.DataFrame, metric: str) -> None:
    """Refuses a name that is not a column of numbers."""
    if metric not in (known := table.select_dtypes("number").columns):
        raise unknown("metric", metric, known)
