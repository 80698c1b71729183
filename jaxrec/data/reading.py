"""Files as tables. DuckDB reads CSV and JSON as text, so that no id is ever taken for a number."""

import glob
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
lazy import duckdb

from jaxrec.core.errors import UserError
from jaxrec.data.columns import UNNAMED, plain
from jaxrec.data.layouts import COMPRESSIONS, Dialect, dialect_of, format_of
from jaxrec.data.table import SAMPLE_ROWS, Table

SEPARATORS = ("::", "\t", ";", ",", "|", " ")  # the earlier wins a tie
WHOLE_LINES = "\x1e"  # a separator that no file has
NO_NULL = "\x1f"  # a spelling of null that no file has, so that empty cells stay empty
CSV = """read_csv($path, compression=$compression, encoding=$encoding, delim=$separator, quote=$quote,
    escape=$quote, columns=$columns, nullstr=$null, header=false, auto_detect=false, null_padding=true,
    strict_mode=false, parallel=false, hive_partitioning=false)"""


def file_table(path: Path, encoding: str, keys: Sequence[set[str]]) -> Table:
    """Opens a file. In a CSV file, the header is the first row with a name from each set in `keys`."""
    kind = format_of(path)
    if kind in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{path.name} is a workbook. Save the sheet as CSV.")
    if kind in (".parquet", ".pq"):
        return _parquet_table(path)
    if kind in (".json", ".jsonl", ".ndjson"):
        return _json_table(path)
    return _csv_table(path, dialect_of(path, encoding), keys)


def _parquet_table(path: Path) -> Table:
    with _explained(path, pa.ArrowException), pq.ParquetFile(path) as file:
        sample = pa.Table.from_batches([*islice(file.iter_batches(SAMPLE_ROWS), 1)], file.schema_arrow)

    def read(positions: Sequence[int]) -> pa.Table:
        with _explained(path, pa.ArrowException), pq.ParquetFile(path) as file:
            return file.read([sample.column_names[at] for at in positions])

    return Table(path.name, sample, read)


def _json_table(path: Path) -> Table:
    source = "$path, compression=$compression, format='auto', hive_partitioning=false"
    keys = _query(path, f"SELECT unnest(json_keys(json)) FROM (FROM read_json_objects({source}) LIMIT 10000)")
    names = keys.column(0).unique().to_pylist()
    if not names:
        raise UserError(f"{path.name} holds no JSON records.")

    def read(positions: Sequence[int], limit: int | None = None) -> pa.Table:
        columns = {names[at]: "VARCHAR" for at in positions}
        sql = f"FROM read_json({source}, records=true, columns=$columns) LIMIT $limit"
        return _query(path, sql, columns=columns, limit=limit)

    return Table(path.name, read(range(len(names)), SAMPLE_ROWS), read)


def _csv_table(path: Path, dialect: Dialect, keys: Sequence[set[str]]) -> Table:
    def select(cells: str, width: int, separator: str, quote: str, limit: int | None) -> pa.Table:
        columns = {f"c{at}": "VARCHAR" for at in range(width)}
        filled = f"c0 >= '!' OR trim(concat({', '.join(columns)})) != ''"  # the first test is a shortcut
        options = {"encoding": dialect.encoding, "separator": separator, "quote": quote, "null": NO_NULL}
        sql = f"SELECT {cells} FROM {CSV} WHERE {filled} LIMIT $limit"
        return _query(path, sql, columns=columns, limit=limit, **options)

    lines = select("c0", 1, WHOLE_LINES, "", SAMPLE_ROWS).column(0).to_pylist()
    if not lines:
        raise UserError(f"{path.name} is empty.")
    separator, width = _separator(lines, dialect)
    head = select("*", width, separator, dialect.quote, SAMPLE_ROWS)
    rows = [[(cell or "").strip() for cell in row.values()] for row in head.to_pylist()]
    header, start = _header(rows, keys, dialect)
    if len(header) < 2:
        raise UserError(
            f"{path.name} is not a table: it has no columns separated by commas, tabs or the like."
        )

    def read(positions: Sequence[int]) -> pa.Table:
        last = f"c{len(header) - 1}"
        # Cells that a row lacks are null. Two spare columns catch those that it has too many.
        ragged = f"{last} IS NULL OR trim(concat(c{width}, c{width + 1})) != '' AS ragged"
        # A quote left open makes the rest of the file one cell, with a row's separators on every line.
        breaks = f"len(split(rtrim({last}, chr(10)), chr(10))) - 1"
        holds_rows = f"len(split({last}, $separator)) > greatest({breaks}, 1) * {width - 1}"
        unclosed = f"CASE WHEN contains({last}, chr(10)) THEN {holds_rows} END AS unclosed"
        cells = ", ".join([*(f"c{at}" for at in positions), ragged, unclosed])
        table = select(cells, width + 2, separator, dialect.quote, None).slice(start)
        if len(table) and table["unclosed"][-1].as_py():
            raise UserError(f"{path.name}, data row {len(table)}: a quote is never closed.")
        if (row := pc.index(table["ragged"], True).as_py()) >= 0:
            cause = "The file looks truncated" if row == len(table) - 1 else "A separator may be misplaced"
            raise UserError(
                f"{path.name}, data row {row + 1}: the row does not have {len(header)} cells. "
                f"{cause}, or a quote may be open."
            )
        return table.select(range(len(positions))).rename_columns([header[at] for at in positions])

    return Table(path.name, head.slice(start).select(range(len(header))).rename_columns(header), read)


def _separator(lines: list[str], dialect: Dialect) -> tuple[str, int]:
    """The separator that cuts the most lines into equally many cells, and that number of cells.

    DuckDB's own guess takes one short row, as a truncated file has, to mean that there is only one column.
    """
    if dialect.quote:
        # A quoted cell of many lines may also run past the end of this sample.
        lines = re.sub(r'"[^"]*"|(?<=[,;\t|])"[^"]*$', "", "\n".join(lines)).split("\n")

    def agreement(separator: str) -> tuple[int, int]:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return max(((agreeing, count + 1) for count, agreeing in counts.items()), default=(0, 1))

    # Spaces also occur inside cells and titles, so they only count where nothing else cuts half the lines.
    best = max(SEPARATORS[:-1], key=lambda separator: agreement(separator)[0])
    if agreement(best)[0] < agreement(" ")[0] / 2:
        best = " "
    return best, agreement(best)[1]


def _header(rows: list[list[str]], keys: Sequence[set[str]], dialect: Dialect) -> tuple[list[str], int]:
    """The column names, and the number of the first row of data. Title rows are passed over."""
    filled = [sum(map(bool, row)) for row in rows]
    usual_fill = Counter(filled).most_common(1)[0][0] if rows else 0
    first = next((at for at, count in enumerate(filled) if count >= max(2, usual_fill - 1)), None)
    named = next((at for at, row in enumerate(rows) if all(key & set(map(plain, row)) for key in keys)), None)
    if named is None and first is None:
        return [], 0
    width = 1 + max(at for row in rows for at, cell in enumerate(row) if cell)
    if named is not None:
        return rows[named][:width], named + 1
    assert first is not None
    unnamed = [UNNAMED.format(at + 1) for at in range(width)]
    has_number = any(re.fullmatch(r"[\d.,]+", cell) for cell in rows[first])
    if has_number or dialect.header or any(key & set(unnamed) for key in keys):
        return [*dialect.header, *unnamed[len(dialect.header) :]][:width], first
    return rows[first][:width], first + 1


def _query(path: Path, sql: str, **parameters: Any) -> pa.Table:
    """Runs `sql` on a file. The user's text only ever enters as a parameter."""
    parameters["path"] = glob.escape(str(path.absolute()))
    parameters["compression"] = COMPRESSIONS.get(path.suffix.lower(), "uncompressed")
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    if CSV in sql:  # DuckDB keeps all that it has read, unused columns too, until this makes it let go
        config["memory_limit"] = f"{512 + len(parameters['columns']) // 2}MB"
    with (
        tempfile.TemporaryDirectory(prefix="jaxrec-") as spill,
        _explained(path, duckdb.Error),
        duckdb.connect(config=config | {"temp_directory": spill}) as connection,
    ):
        connection.execute("SET enable_progress_bar = false")
        return pa.table(connection.sql(sql, params=parameters))


@contextmanager
def _explained(path: Path, failure: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (failure, OSError) as error:
        if "encoded" in str(error) or "UTF" in str(error):
            raise UserError(
                f"{path.name} is not text in the expected encoding. Save it as UTF-8, "
                "or set data.encoding to utf-8, utf-16 or latin-1."
            ) from error
        cause = str(error).splitlines()[0].rstrip(". ")
        if "Out of Memory" in cause:
            raise UserError(f"The rows of {path.name} are too long to read. Save it as Parquet.") from error
        raise UserError(f"Cannot read {path.name}, which may be truncated or damaged: {cause}.") from error
