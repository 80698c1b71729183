"""CSV, TSV and their like as a table of text, so that no id is ever taken for a number.

A file is read in blocks of whole lines. Arrow parses a regular block. Any other goes through Python, which
is slower, but can pass over empty rows and stray quotes, and can tell what is wrong.
"""

import contextlib
import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from jaxrec.core.errors import UserError
from jaxrec.data.formulas import unescaped
from jaxrec.data.headers import find_header, find_separator
from jaxrec.data.layouts import Dialect
from jaxrec.data.streams import opened
from jaxrec.data.table import SAMPLE_ROWS, Table

BLOCK_CHARACTERS = 1 << 21
LONGEST_CELL = 2**31 - 1
ONE_CHARACTER = "\x1f"  # takes the place of "::", since neither parser takes a longer separator

type Row = list[str]


def delimited_table(path: Path, dialect: Dialect, keys: Sequence[set[str]]) -> Table:
    """Opens a file whose header, if it has one, has a name from each set in `keys`."""
    csv.field_size_limit(LONGEST_CELL)
    with opened(path, dialect.encoding) as file:
        lines = [_without_mark(line) for line in islice(file, SAMPLE_ROWS)]
    if not "".join(lines).strip():
        raise UserError(f"{path.name} is empty.")
    parser = Parser(path.name, find_separator(lines, dialect.quoted), dialect.quoted)
    rows = [[cell.strip() for cell in parser.cells(line)] for line in lines]
    header, lines_above = find_header(rows, keys, dialect)
    if len(header) < 2:
        raise UserError(
            f"{path.name} is not a table: it has no columns separated by commas, tabs or the like."
        )
    parser = replace(parser, header=unescaped(pa.array(header)).to_pylist())

    def read(positions: Sequence[int], sample: bool = False) -> pa.Table:
        with opened(path, dialect.encoding) as file:
            list(islice(file, lines_above))
            text = "".join(islice(file, SAMPLE_ROWS))
            parts = [parser.block(text if lines_above else _without_mark(text), file, positions, 0)]
            count = len(parts[0])
            while not (sample and count) and (text := file.read(BLOCK_CHARACTERS) + file.readline()):
                parts.append(parser.block(text, file, positions, count))
                count += len(parts[-1])
        columns = [unescaped(cells) for cells in pa.concat_tables(parts).columns]
        return pa.table(columns, names=[parser.header[at] for at in positions])

    return Table(path.name, read(range(len(header)), sample=True)[:SAMPLE_ROWS], read)


def _without_mark(text: str) -> str:
    return text.removeprefix("\N{BYTE ORDER MARK}")


@dataclass(frozen=True)
class Parser:
    name: str  # for messages
    separator: str
    quoted: bool  # whether a cell may be in quotes
    header: Sequence[str] = ()

    def cells(self, line: str) -> Row:
        """The cells of one line on its own. Quotes that do not enclose whole cells are ordinary text."""
        with contextlib.suppress(csv.Error):
            return next(self._reader(iter([line])))
        return self._split(line)

    def block(self, text: str, rest: IO[str], positions: Sequence[int], rows_before: int) -> pa.Table:
        """The columns at `positions` of the lines in `text`. A cell left open runs on into `rest`."""
        text = _to_closing_quote(text, rest)
        table = self._by_arrow(text, positions)
        if table is not None and ('"' not in text or len(table) > text.count("\n", 0, -1)):
            return table  # every line is a row
        lines = text.removesuffix("\n").split("\n")
        # If the separators alone cut every line into a whole row, a quote that is left open is only text.
        rows = list(takewhile(self._fits, map(self._split, lines)))
        if len(rows) < len(lines):
            if table is not None:
                return table
            rows = self._by_csv(lines, rest, rows_before)
        rows = [row for row in rows if not _is_empty(row)]
        columns = [pa.array([row[at] if at < len(row) else "" for row in rows], "str") for at in positions]
        return pa.table(columns, names=[str(at) for at in positions])

    @property
    def _delimiter(self) -> str:
        return ONE_CHARACTER if self.separator == "::" else self.separator

    def _reader(self, lines: Iterator[str]) -> Any:
        return csv.reader(
            (line.replace(self.separator, self._delimiter) for line in lines),
            delimiter=self._delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.separator != " ",
            strict=True,
        )

    def _split(self, line: str) -> Row:
        """The cells of a line that is cut at every separator, even between quotes."""
        row = line.removesuffix("\n").split(self.separator)
        return [_unquoted(cell) for cell in row] if self.quoted and '"' in line else row

    def _fits(self, row: Row) -> bool:
        """Whether a row is empty, or has a cell for each named column and nothing after the last column."""
        if len(row) == len(self.header) or _is_empty(row):
            return True
        return not any(self.header[len(row) :]) and _is_empty(row[len(self.header) :])

    def _by_arrow(self, text: str, positions: Sequence[int]) -> pa.Table | None:
        """The table, or None unless all rows are equally wide, not empty, and quoted as the standard says."""
        text = text.replace(self.separator, self._delimiter)
        if self.quoted and '"' in text:
            # Arrow would make something of any quotes, and so lose rows or parts of cells.
            edge = rf"{self._delimiter}\n"
            cell = rf'("([^"]|"")*"| *([^" {edge}][^{edge}]*)?)'
            if not pc.match_substring_regex(text, rf"^({cell}[{edge}])*{cell}$").as_py():
                return None
        width = max(len(self.header), len(self.cells(text[: text.find("\n")])))
        names = [str(at) for at in range(width)]
        wanted, spare = [names[at] for at in positions], names[len(self.header) :]
        data = text.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self._delimiter, quote_char=self.quoted and '"', newlines_in_values=True
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=wanted + spare,
                    column_types=dict.fromkeys(wanted + spare, pa.string()),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if _empty_rows(table, wanted) or _empty_rows(table, spare) < len(table):
            return None
        return table.select(wanted)

    def _by_csv(self, lines: list[str], rest: IO[str], rows_before: int) -> list[Row]:
        """The rows that start in `lines`, or an error that says what is wrong with one."""
        rows: list[Row] = []
        reader = self._reader(chain((f"{line}\n" for line in lines), rest))
        while reader.line_num < len(lines):
            place = rows_before + len(rows) + 1
            try:
                row = next(reader)
            except csv.Error as error:
                raise UserError(
                    f"{self.name}, data row {place}: a quote is never closed, or is closed inside a cell. "
                    'Put the whole cell in quotes, and write each quote inside it as "".'
                ) from error
            if not self._fits(row):
                cut_short = len(row) < len(self.header) and reader.line_num >= len(lines) and not rest.read(1)
                cause = "The file looks truncated" if cut_short else "A separator may be misplaced"
                raise UserError(
                    f"{self.name}, data row {place}: the row does not have {len(self.header)} cells. "
                    f"{cause}. A log needs one row for each interaction, all of one length. "
                    f"This row is {self.separator.join(row)[:80]!r}."
                )
            if not _is_empty(row):
                rows.append(row)
        return rows


def _to_closing_quote(text: str, rest: IO[str]) -> str:
    """The text with the lines that close a quote left open at its end, if one of the next few does."""
    if '"' not in text:
        return text
    lines, quotes = [text], text.count('"')
    while quotes % 2 and len(lines) <= SAMPLE_ROWS:
        lines.append(rest.readline())
        quotes += lines[-1].count('"')
    return "".join(lines)


def _unquoted(cell: str) -> str:
    enclosed = re.fullmatch(r'\s*"((?:[^"]|"")*)"\s*', cell)
    return enclosed[1].replace('""', '"') if enclosed else cell


def _is_empty(row: Row) -> bool:
    return not any(map(str.strip, row))


def _empty_rows(table: pa.Table, names: list[str]) -> int:
    """How many rows have only spaces in all of these columns."""
    for name in names:
        table = table.filter(pc.equal(pc.ascii_trim_whitespace(table[name]), ""))
        if not len(table):
            break
    return len(table)
