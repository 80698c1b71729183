"""A table whose column names are known and whose rows are read on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    sample: pa.Table  # the first rows, with every column
    read: Callable[[Sequence[int]], pa.Table]  # all rows of the columns at these positions

    @property
    def header(self) -> list[str]:
        return self.sample.column_names


def frame_table(frame: pd.DataFrame, name: str) -> Table:
    """A DataFrame as a table. A named index counts as columns."""
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    return Table(name, _to_arrow(frame.head(SAMPLE_ROWS)), lambda at: _to_arrow(frame.iloc[:, list(at)]))


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    # An object column can mix types, or hold integers beyond 64 bits. Text can hold them all.
    columns = [cells.astype("string") if cells.dtype == object else cells for _, cells in frame.items()]
    return pa.table([pa.array(cells) for cells in columns], names=[str(name) for name in frame.columns])
