"""Any file as a table, by the reader for its format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from jaxrec.core.errors import UserError
from jaxrec.data.delimited import delimited_table
from jaxrec.data.layouts import dialect_of, format_of
from jaxrec.data.records import json_table
from jaxrec.data.streams import opened
from jaxrec.data.table import SAMPLE_ROWS, Table


@contextmanager
def open_table(path: Path, encoding: str, keys: Sequence[set[str]]) -> Iterator[Table]:
    """Opens a file. In a CSV file, the header is the row that has a name from each set in `keys`."""
    match format_of(path):
        case ".xlsx" | ".xls" | ".ods":
            raise UserError(f"{path.name} is a workbook. Save the sheet as CSV.")
        case ".parquet" | ".pq":
            yield _parquet_table(path)
        case ".json" | ".jsonl" | ".ndjson":
            with json_table(path) as table:
                yield table
        case _:
            yield delimited_table(path, dialect_of(path, encoding), keys)


def _parquet_table(path: Path) -> Table:
    with opened(path) as stream, pq.ParquetFile(stream) as file:
        sample = pa.Table.from_batches([*islice(file.iter_batches(SAMPLE_ROWS), 1)], file.schema_arrow)

    def read(positions: Sequence[int]) -> pa.Table:
        with opened(path) as stream, pq.ParquetFile(stream) as file:
            return file.read([sample.column_names[at] for at in positions])

    return Table(path.name, sample, read)
