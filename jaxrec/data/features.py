"""A table about users or items as a few numeric columns of about unit scale, and titles."""

from collections.abc import Mapping
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.core.errors import UserError
from jaxrec.data.names import UNNAMED, listed, names_for, plain, usual_columns, words
from jaxrec.data.table import Table
from jaxrec.data.values import Column

MAX_FEATURES = 64
MAX_CATEGORIES = 24  # of one column
NOT_FEATURES = {"id", "url", "zip", "index", "unnamed", "imdbid", "tmdbid"}


class Metadata(NamedTuple):
    features: np.ndarray  # [ids, F] float32
    titles: np.ndarray  # [ids] text
    notes: tuple[str, ...] = ()


def id_names(role: str, columns: Mapping[str, str]) -> set[str]:
    """The plain names that a feature table's id column may have."""
    return names_for(role, columns) | names_for(role, {}) | {"id"}


def read_metadata(table: Table | None, role: str, ids: pa.Array, columns: Mapping[str, str]) -> Metadata:
    """What `table` says about the users or items `ids`. Those that it lacks get zeros."""
    if table is None:
        return Metadata(np.zeros((len(ids), 0), np.float32), np.full(len(ids), ""))
    key, title = _id_column(table, role, ids, columns), usual_columns(table.header, "title")[:1]
    useful = [at for at, name in enumerate(table.header) if at != key and _is_feature(name)]
    own_ids, *cells = table.read([key, *useful]).columns
    rows = _rows_of(ids, Column(table.name, table.header[key], own_ids), cells, role)

    titles = np.full(len(ids), "")
    groups = []
    kinds: dict[str, list[str]] = {"titles": [], "numbers": [], "categories": []}
    for at, column_cells in zip(useful, cells, strict=True):
        if pa.types.is_nested(column_cells.type):
            column_cells = pa.chunked_array(
                [[str(cell or "") for cell in column_cells.to_pylist()]], pa.string()
            )
        column = Column(table.name, table.header[at], column_cells.take(rows))
        if at in title:
            titles = np.array(column.text().to_pylist(), dtype=str)
            years = pd.Series(titles).str.extract(r"\((\d{4})\)$")[0].to_numpy(np.float64, na_value=np.nan)
            kind, group = "titles", _standardised(years)
        else:
            kind, group = _features(column)
        groups.append(group)
        if group or at in title:
            kinds[kind].append(column.name)

    # Every column's first feature goes before any column's second, so that one column cannot fill the budget.
    features = [feature for feature in chain(*zip_longest(*groups)) if feature is not None]
    used = (f"; {kind} from {listed(names)}" for kind, names in kinds.items() if names)
    notes = [f"The {role} table: ids from {table.header[key]!r}{''.join(used)}."]
    if rows.null_count:
        notes.append(f"{rows.null_count:,} of {len(ids):,} {role}s are not in the {role} table.")
    if len(features) > MAX_FEATURES:
        notes.append(f"The {role} table gives {len(features)} features, of which {MAX_FEATURES} are kept.")
    matrix = np.array(features[:MAX_FEATURES], np.float32).reshape(-1, len(ids))
    return Metadata(np.ascontiguousarray(matrix.T), titles, tuple(notes))


def _id_column(table: Table, role: str, ids: pa.Array, columns: Mapping[str, str]) -> int:
    header = [plain(name) for name in table.header]
    if role in columns and plain(columns[role]) in header and header[0] != UNNAMED.format(1):
        return header.index(plain(columns[role]))
    found = usual_columns(table.header, role)
    found = found or [header.index(name) for name in ("id", UNNAMED.format(1)) if name in header][:1]
    if not found:
        raise UserError(
            f"{table.name} has no column of {role} ids. Its columns are {listed(table.header)}. "
            f"Rename the one with the log's ids to {role}_id."
        )
    if len(found) > 1:
        keys = [Column(table.name, table.header[at], table.read([at]).column(0)) for at in found]
        matching = [
            at for at, key in zip(found, keys, strict=True) if pc.any(pc.is_in(ids, key.ids())).as_py()
        ]
        if len(matching) > 1:
            raise UserError(
                f"{table.name}: each of {listed([table.header[at] for at in matching])} has {role} ids "
                "of the log. Keep only the right one."
            )
        found = matching or found
    return found[0]


def _is_feature(name: str) -> bool:
    """A number that names something, like a row's index or a zip code, measures nothing."""
    return bool(words(name)) and not NOT_FEATURES & set(words(name))


def _rows_of(ids: pa.Array, key: Column, cells: list[pa.ChunkedArray], role: str) -> pa.Array:
    """[ids] the row of the table for each id, or null."""
    own_ids = key.ids()
    rows = pc.index_in(ids, own_ids)
    if rows.null_count == len(ids):
        raise UserError(
            f"{key.table} has none of the log's {role} ids, such as {ids[0].as_py()!r}, "
            f"in column {key.name!r}, which begins with {listed(own_ids[:3].to_pylist()) or 'nothing'}. "
            "Ids are compared as text."
        )
    first = (
        rows.take(pc.index_in(own_ids, ids)).fill_null(-1).to_numpy()
    )  # [table rows] the first with its id
    repeats = np.flatnonzero((first >= 0) & (first != np.arange(len(first))))
    for row in repeats:
        if any(column[row] != column[first[row]] for column in cells):
            key.refuse(
                np.arange(len(first)) == row, f"repeats a {role} id with other values. Keep one row for each."
            )
    return rows


def _features(column: Column) -> tuple[str, list[np.ndarray]]:
    """What one column holds, and its [ids] features, the most useful first."""
    numbers, wrong = column.try_numbers()
    known = numbers[np.isfinite(numbers)]
    if wrong.sum() > len(known) / 10:
        return "categories", _categories(column)
    values, counts = np.unique(known, return_counts=True)
    if len(values) == 2:
        return "categories", [numbers == values[1]]
    few = 2 < len(values) <= min(MAX_CATEGORIES, len(known) / 4)
    if _is_coded(column) or (few and not (values % 1).any()):  # codes, as for occupations
        common = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
        return "categories", [numbers == values[at] for at in common if 1 < counts[at] < len(numbers)]
    return "numbers", _standardised(numbers)


def _is_coded(column: Column) -> bool:
    """Whether a column is one of KuaiRand's anonymous categories, some of which have hundreds of codes."""
    # KuaiRand-Pure is left to the general rule, on which the results measured with it depend.
    return plain(column.name).startswith("onehotfeat") and column.table != "user_features_pure.csv"


def _standardised(numbers: np.ndarray) -> list[np.ndarray]:
    known = np.isfinite(numbers)
    if not known.any() or np.ptp(numbers[known]) == 0:
        return []
    if numbers[known].min() >= 0 and numbers[known].max() > 10 * np.median(numbers[known]):
        numbers = np.log1p(np.abs(numbers))  # counts and prices have long tails
    scores = (numbers - numbers[known].mean()) / numbers[known].std()
    return [np.where(known, scores.clip(-4, 4), 0)]


def _categories(column: Column) -> list[np.ndarray]:
    """A flag for each common value. A cell may list several, as in "Comedy|Drama" or ["Comedy", "Drama"]."""
    between = r"\s+" if column.name.endswith("_seq") else r"""[\s"']*[|,;\[\]][\s"']*"""
    lists = pc.split_pattern_regex(column.text().combine_chunks(), between)
    pairs = pd.DataFrame({"row": pc.list_parent_indices(lists), "value": lists.flatten().to_pandas()})
    pairs = pairs[pairs.value != ""].drop_duplicates()
    counts = pairs.value.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    common = counts[(counts > 1) & (counts < len(lists))].head(MAX_CATEGORIES)
    if common.sum() < len(pairs) / 4:  # free text, or something like an id
        return []
    return [np.bincount(pairs.row[pairs.value == value], minlength=len(lists)) for value in common.index]
