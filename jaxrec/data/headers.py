"""What the first lines of delimited text show: its separator, and where its header and its data are."""

import re
from collections import Counter
from collections.abc import Sequence

from jaxrec.data.layouts import Dialect
from jaxrec.data.names import UNNAMED, plain

SEPARATORS = ("::", "\t", ";", ",", "|")  # the earlier wins a tie


def find_separator(lines: list[str], quoted: bool) -> str:
    """The separator that cuts the most lines into equally many cells."""
    if quoted:  # leave out quoted cells, of which the last may run past the end of these lines
        lines = re.sub(r'"[^"]*"|(?<=[,;\t|])"[^"]*$', "", "".join(lines)).split("\n")

    def agreeing_lines(separator: str) -> int:
        counts = Counter(line.count(separator) for line in lines if separator in line)
        return max(counts.values(), default=0)

    # Spaces also occur inside cells and titles, so they only count where nothing else cuts half the lines.
    best = max(SEPARATORS, key=agreeing_lines)
    return " " if agreeing_lines(best) < agreeing_lines(" ") / 2 else best


def find_header(rows: list[list[str]], keys: Sequence[set[str]], dialect: Dialect) -> tuple[list[str], int]:
    """The column names, and the number of lines above the data. Without a table there are no names.

    `rows` holds the cells of each line. A header that has a name from each set in `keys` may have any
    lines above it. Otherwise the table starts at the first line that is about as full as most.
    """
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filter(None, filled)).most_common(1)[0][0] if any(filled) else 0
    start = next((at for at, count in enumerate(filled) if count >= max(2, usual - 1)), None)
    if start is None:
        return [], 0
    for at, row in enumerate(rows):
        if all(key & set(map(plain, row)) for key in keys) and (at <= start or not _is_data(row, rows, keys)):
            return row, at + 1
    width = Counter(len(row) for row in rows[start:] if any(row)).most_common(1)[0][0]
    unnamed = [UNNAMED.format(at + 1) for at in range(width)]
    if not (_has_number(rows[start]) or dialect.header or any(key & set(unnamed) for key in keys)):
        return rows[start], start + 1
    names = [*dialect.header, *unnamed[len(dialect.header) :]][:width]
    while names and not any(any(row[len(names) - 1 :]) for row in rows[start:]):  # trailing separators
        names.pop()
    return names, start


def _has_number(row: list[str]) -> bool:
    return any(re.fullmatch(r"[\d.,]*\d", cell) for cell in row)


def _is_data(row: list[str], rows: list[list[str]], keys: Sequence[set[str]]) -> bool:
    """Whether a row only happens to hold a column's name, as a film whose type is "Movie" does."""
    named = [at for at, cell in enumerate(row) if any(plain(cell) in key for key in keys)]
    others = [other for other in rows if other != row and len(other) == len(row)]
    return _has_number(row) or any(all(other[at] == row[at] for at in named) for other in others)
