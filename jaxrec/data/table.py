"""A table whose column names are known and whose rows are read on demand."""

import contextlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from jaxrec.core.errors import UserError

SAMPLE_ROWS = 200

type Derive = Callable[[pa.ChunkedArray], pa.Array | pa.ChunkedArray]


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
    return pa.table([_to_column(cells) for _, cells in frame.items()], names=list(map(str, frame.columns)))


def _to_column(cells: pd.Series) -> pa.Array:
    if cells.dtype == object:  # it can mix types, or hold integers beyond 64 bits; text can hold them all
        records = isinstance(next(iter(cells.dropna()), None), dict)
        cells = (cells.map(_as_text, na_action="ignore") if records else cells).astype("string")
    return pa.array(cells)


def joined(parts: Sequence[Table]) -> Table:
    """The rows of tables with the same columns, one table after the other."""
    first = parts[0]
    for part in parts:
        if part.header != first.header:
            raise UserError(f"{part.name} does not have the same columns as {first.name}.")
    name = first.name if len(parts) == 1 else f"{first.name} and the parts after it"
    filled = [part for part in parts if len(part.sample)]
    if not filled:
        raise UserError(f"{name} has no rows.")

    def read(positions: Sequence[int]) -> pa.Table:
        tables = [part.read(positions) for part in filled]
        try:
            return pa.concat_tables(tables, promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise UserError(f"{name} do not store a column as one type: {error}.") from error

    return Table(name, filled[0].sample, read)


def with_constants(table: Table, values: Mapping[str, str]) -> Table:
    """The table with further columns, each of which has one value in every row."""
    for name, value in values.items():
        if name not in table.header:
            table = _with_column(table, name, 0, partial(_repeated, value))
    return table


def with_fields(table: Table, names: Iterable[str]) -> Table:
    """The table with a column for each of the `names` that leads into a column of records, like "page.id"."""
    for name in names:
        outer, *keys = name.split(".")
        if name not in table.header and outer in table.header:
            wider = _with_column(table, name, table.header.index(outer), partial(_field, keys))
            if wider.sample[name].null_count < len(wider.sample):
                table = wider
    return table


def field_names(name: str, cell: Any) -> list[str]:
    """The names that `with_fields` takes for a cell of column `name`. Only a record has any."""
    return [
        found
        for key, value in _record(cell).items()
        for found in field_names(f"{name}.{key}", value) or [f"{name}.{key}"]
    ]


def _with_column(table: Table, name: str, source: int, derive: Derive) -> Table:
    """The table with a last column that is computed from the one at `source`."""
    added = len(table.header)

    def read(positions: Sequence[int]) -> pa.Table:
        stored = list(dict.fromkeys(source if at == added else at for at in positions))
        cells = dict(zip(stored, table.read(stored).columns, strict=True))
        columns = [derive(cells[source]) if at == added else cells[at] for at in positions]
        return pa.table(columns, names=[sample.column_names[at] for at in positions])

    sample = table.sample.append_column(name, derive(table.sample.column(source)))
    return Table(table.name, sample, read)


def _repeated(value: str, cells: pa.ChunkedArray) -> pa.Array:
    return pa.repeat(value, len(cells))


def _field(keys: list[str], cells: pa.ChunkedArray) -> pa.ChunkedArray:
    def text(cell: Any) -> str | None:
        for key in keys:
            cell = _record(cell).get(key)
        return None if cell is None else _as_text(cell)

    return pa.chunked_array([[text(cell) for cell in chunk.to_pylist()] for chunk in cells.chunks], "str")


def _record(cell: Any) -> dict[str, Any]:
    """A cell that holds a record, or the JSON text of one, as a dictionary. Any other cell has no keys."""
    if isinstance(cell, str) and cell.startswith("{"):
        with contextlib.suppress(ValueError):
            return json.loads(cell, parse_float=str)
    return cell if isinstance(cell, dict) else {}


def _as_text(cell: Any) -> str:
    return json.dumps(cell, default=str) if isinstance(cell, dict) else str(cell)
