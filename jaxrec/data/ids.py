"""A log's column of users or of items, as numbers and the ids that they stand for."""

import json
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.core.errors import UserError
from jaxrec.data.names import listed
from jaxrec.data.table import SAMPLE_ROWS, field_names
from jaxrec.data.values import MISSING, ROUNDED, Column, encode

# What exports and spreadsheets write where there is no id. Any of them can also be a real id.
PLACEHOLDERS = [*MISSING, "nil", "<na>", "undefined", "unknown", "anonymous", "guest", "(not set)", "-", "-1"]
PLACEHOLDERS += ["#ref!", "#value!", "#name?", "#div/0!", "#num!"]
NUMBERED = r"[^\s,;|]*\d[^\s,;|]*"  # a word with a digit in it
LIST = rf"^\[.*,.*\]$|^{NUMBERED}([\s,;|]+{NUMBERED}){{2,}}$"


class Ids(NamedTuple):
    codes: np.ndarray  # [L] int32 positions in `ids`
    ids: pa.Array  # distinct text
    missing: np.ndarray  # [ids] bool: it stands for no id at all
    notes: tuple[str, ...]


def read_ids(column: Column, role: str, missing_ids: tuple[str, ...]) -> Ids:
    """Numbers the ids of a column. `role` is "user" or "item"."""
    _require_single_ids(column, role)
    codes, ids = encode(column.ids())
    rounded = pc.match_substring_regex(ids, ROUNDED).to_numpy(zero_copy_only=False)
    if rounded.any():
        column.refuse(rounded[codes], "is an id that a spreadsheet has rounded. Export the column as text.")
    missing = pc.is_in(ids, pa.array(["", *missing_ids])).to_numpy(zero_copy_only=False)
    doubtful = pc.is_in(pc.ascii_lower(ids), pa.array(PLACEHOLDERS)).to_numpy(zero_copy_only=False) & ~missing
    notes = []
    if doubtful.any():
        found = ids.filter(doubtful).to_pylist()
        setting = json.dumps([*missing_ids, *found], separators=(",", ":"))
        notes.append(
            f"{doubtful[codes].sum():,} of {len(codes):,} rows have the {role} {listed(found)}, "
            f"which is read as an id like any other. If it means no {role}, set 'data.missing_ids={setting}'."
        )
    return Ids(codes, ids, missing, tuple(notes))


def _require_single_ids(column: Column, role: str) -> None:
    """Refuses a column whose cells are records or lists."""
    cells = column.cells[:SAMPLE_ROWS].drop_null()
    if not len(cells):
        return
    place = f"{column.table}: column {column.name!r}"
    if fields := field_names(column.name, cells[0].as_py()):
        raise UserError(
            f"{place} holds nested records. Name the field with the {role}, "
            f"as in --columns {role}={fields[0]}. The fields are {', '.join(fields[:20])}."
        )
    if cells.type.num_fields or Column(column.table, column.name, cells).share(LIST) > 0.3:
        raise UserError(
            f"{place} holds lists, such as {str(cells[0].as_py())[:60]!r}. A log needs one row for each "
            "interaction, with one user and one item: split the lists into rows, as pandas' explode does."
        )
