"""JSON records as a table. DuckDB reads every value as text, so that no id is taken for a number."""

import glob
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
lazy import duckdb

from jaxrec.core.errors import UserError
from jaxrec.data.streams import damaged, opened
from jaxrec.data.table import SAMPLE_ROWS, Table

RECORDS_SEARCHED_FOR_KEYS = 10_000
SOURCE = "$path, format='auto', hive_partitioning=false"
FIRST_RECORDS = f"(FROM read_json_objects({SOURCE}) LIMIT {RECORDS_SEARCHED_FOR_KEYS})"


@contextmanager
def json_table(path: Path) -> Iterator[Table]:
    """Opens a list of records, or one record a line.

    DuckDB gets a plain copy, because it checks no checksums, refuses a byte-order mark, and takes some
    characters of a path for wildcards.
    """
    no_records = UserError(
        f"{path.name} does not hold one JSON record for each row. Save it as a list of records, "
        'as pandas does with to_json(orient="records").'
    )
    with tempfile.TemporaryDirectory(prefix="jaxrec-") as scratch:
        copy = Path(scratch) / "records.json"
        with opened(path, "utf-8-sig") as text, copy.open("w", encoding="utf-8") as file:
            shutil.copyfileobj(text, file)

        def query(sql: str, **parameters: Any) -> pa.Table:
            config: dict[str, Any] = {"autoload_known_extensions": False, "temp_directory": scratch}
            try:
                with duckdb.connect(config=config) as connection:
                    connection.execute("SET enable_progress_bar = false")
                    return pa.table(connection.sql(sql, params=parameters | {"path": glob.escape(str(copy))}))
            except (duckdb.Error, OSError) as error:
                if "maximum_object_size" in str(error):
                    raise no_records from error
                raise damaged(path, Exception(str(error).replace(str(copy), path.name))) from error

        keys = query(f"SELECT json_keys(json) AS keys, json::VARCHAR AS text FROM {FIRST_RECORDS}")
        if not len(keys):
            raise UserError(f"{path.name} is empty.")
        names = keys["keys"].combine_chunks().flatten().unique().to_pylist()
        if not names or (len(keys) == 1 and _wraps_rows(keys["text"][0].as_py())):
            raise no_records

        def read(positions: Sequence[int], limit: int | None = None) -> pa.Table:
            columns = {names[at]: "VARCHAR" for at in positions}
            sql = f"FROM read_json({SOURCE}, records=true, columns=$columns) LIMIT $limit"
            return query(sql, columns=columns, limit=limit)

        yield Table(path.name, read(range(len(names)), SAMPLE_ROWS), read)


def _wraps_rows(record: str) -> bool:
    """Whether a file's only record has the rows inside it, as in {"data": [...]} or {"user": {"0": ...}}."""
    return any(isinstance(value, list | dict) for value in json.loads(record).values())
