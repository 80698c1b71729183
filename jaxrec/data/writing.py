"""Writes logs as CSV or Parquet. It streams, so a log may be larger than memory."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from jaxrec.core.errors import UserError
from jaxrec.core.files import staged, user_path
from jaxrec.data.formulas import escaped


def write_log(chunks: Iterable[pd.DataFrame], path: Path | str) -> int:
    """Writes frames with the same columns to one file, whole or not at all. Returns the number of rows.

    A CSV starts with the frames' index if that has a name. RecoGym's is the empty name. Text that a
    spreadsheet would run as a formula gets an apostrophe before it, which jaxrec's readers take off.
    """
    path = user_path(path)
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"A log's name must end in .csv or .parquet, not {path.name!r}.")
    as_csv, rows = path.suffix.lower() == ".csv", 0

    def tables() -> Iterator[pa.Table]:
        nonlocal rows
        for chunk in chunks:
            rows += len(chunk)
            indexed = as_csv and chunk.index.name is not None
            yield pa.Table.from_pandas(chunk.reset_index() if indexed else chunk, preserve_index=False)

    with staged(path) as draft:
        stream = tables()
        first = next(stream, None)
        if first is None:
            raise UserError(f"There are no rows to write to {path}.")
        write = _write_csv if as_csv else _write_parquet
        write(itertools.chain([first], stream), first.schema, draft)
    return rows


def _write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for table in tables:
            writer.write_table(table.cast(schema))


def _write_csv(tables: Iterable[pa.Table], schema: pa.Schema, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(escaped(pa.array(schema.names)).to_pylist())
    with path.open("ab") as body:
        for table in tables:
            table = pa.table([_without_formulas(cells) for cells in table.columns], names=schema.names)
            # Arrow quotes either all text or none, so try without first.
            try:
                body.write(_csv_rows(table, "none"))
            except pa.ArrowInvalid:
                body.write(_csv_rows(table, "needed"))


def _without_formulas(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(cells.type):
        distinct = (_without_formulas(chunk.dictionary).take(chunk.indices) for chunk in cells.chunks)
        return pa.chunked_array(distinct, cells.type.value_type)
    return escaped(cells) if cells.type in (pa.string(), pa.large_string()) else cells


def _csv_rows(table: pa.Table, quoting: str) -> bytes:
    text = io.BytesIO()
    pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting))
    return text.getvalue()
