"""The times of a log's rows. Only their order matters."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.data.values import ROUNDED, Column

CELLS_LOOKED_AT = 1000  # to tell numbers from dates
LOCAL_DATE = r"^(?P<a>\d\d?)(?P<mark>[./-]) ?(?P<b>\d\d?)[./-] ?(?P<c>\d{4}|\d\d)\b,?"
PACKED_DATE = r"^([0-3]?\d)([0-3]\d)((?:19|20)\d\d)$"  # 31012024, which does not rise with time as a number
ORDERS = frozendict({"day-first": "cba", "month-first": "cab", "year-first": "abc"})  # year, month and day
CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?:\s*[+-]\d\d:?\d\d)?"
UNIX_YEARS = (3e8, 4e9)  # in seconds: 1979 to 2096


class Times(NamedTuple):
    values: np.ndarray  # [rows] float64 that rise with time; NaN where missing
    show: Callable[[int], str]  # a row's time as it was understood


def read_times(columns: Sequence[Column], date_order: str) -> Times:
    """The times in one column, or in several that go from coarse to fine, like a date and a time of day."""
    *coarse, fine = columns
    if not coarse:
        return _one_column(fine, date_order)
    if _holds_numbers(fine):
        return _one_within_other(read_times(coarse, date_order), _one_column(fine, date_order))
    cells = pc.binary_join_element_wise(*(column.text() for column in columns), " ")
    return _dates(Column(fine.table, "+".join(column.name for column in columns), cells), date_order)


def _head(column: Column) -> Column:
    return replace(column, cells=column.cells[:CELLS_LOOKED_AT])


def _holds_numbers(column: Column) -> bool:
    values, wrong = _head(column).try_numbers()
    return wrong.sum() <= np.isfinite(values).sum()


def _one_within_other(coarse: Times, fine: Times) -> Times:
    """Orders by `coarse`, and its ties by `fine`."""
    major, minor = (pd.Series(times.values).rank(method="dense").to_numpy() for times in (coarse, fine))
    return Times(major * (len(minor) + 1) + minor, lambda row: f"{coarse.show(row)} {fine.show(row)}")


def _one_column(column: Column, date_order: str) -> Times:
    if pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        return _moments(column.cells.cast(pa.timestamp("us"), safe=False))
    head = _head(column)
    if head.share(ROUNDED) > 0.5:
        rounded = pc.match_substring_regex(head.text(), ROUNDED)
        column.refuse(rounded, "is a time that a spreadsheet has rounded. Export it with all its digits.")
    if not _holds_numbers(column) or head.share(PACKED_DATE) == 1:
        return _dates(column, date_order)
    values = _in_one_unit(column.numbers())
    return Times(values, lambda row: _number(values[row]))


def _number(value: float) -> str:
    """A number, with the moment that it stands for if it has the size of a Unix time."""
    for unit, per_second in [("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)]:
        if UNIX_YEARS[0] < value / per_second < UNIX_YEARS[1]:
            return f"{value:.0f} ({np.datetime64(int(value / per_second), 's')} as Unix {unit})"
    return f"{value:.15g}"


def _in_one_unit(times: np.ndarray) -> np.ndarray:
    """Puts a column that mixes Unix seconds and milliseconds into milliseconds."""
    low, high = UNIX_YEARS
    seconds, milliseconds = (times > low) & (times < high), (times > 1000 * low) & (times < 1000 * high)
    if seconds.any() and milliseconds.any() and (seconds | milliseconds | np.isnan(times)).all():
        return np.where(seconds, times * 1000, times)
    return times


def _moments(cells: pa.Array | pa.ChunkedArray) -> Times:
    ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return Times(ticks, lambda row: str(np.datetime64(int(ticks[row]) // 10**6, "s")))


def _dates(column: Column, date_order: str) -> Times:
    if pa.types.is_string(column.cells.type) or pa.types.is_large_string(column.cells.type):
        with contextlib.suppress(pa.ArrowInvalid):  # Arrow reads plain ISO dates far faster than pandas
            return _moments(column.cells.cast(pa.timestamp("us")))
    codes, spellings = column.spellings()
    spellings = spellings.str.replace(PACKED_DATE, r"\1/\2/\3", regex=True)
    local = spellings.str.extract(LOCAL_DATE).dropna()
    if len(local):
        orders = _possible_orders(local) if date_order == "auto" else [date_order]
        if len(orders) > 1:
            advice = f"Set data.date_order to {' or '.join(orders)}."
            column.refuse(
                np.isin(codes, local.index), f"is a date that can be read in several ways. {advice}"
            )
        clock = spellings[local.index].str.replace(LOCAL_DATE, "", regex=True)
        spellings[local.index] = _as_iso(local, orders[0]) + clock

    moments = pd.to_datetime(spellings, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    rest = spellings[moments.isna() & (spellings != "")]
    # The lenient parser fills in whatever a cell lacks, so it only gets dates that surely have a year.
    day = rest.str.replace(CLOCK, "", regex=True)
    named_month = day.str.contains(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
    has_year = day.str.contains(r"\d{4}") | (day.str.count(r"\d+") + named_month >= 3)
    if (no_year := ~has_year & (day.str.count(r"\d+") + named_month == 2)).any():
        advice = "Add the year, or give --columns time=none if the rows are in time order."
        column.refuse(np.isin(codes, rest.index[no_year]), f"has no year. {advice}")
    wordy = rest[has_year & rest.str.contains(r"(?i)[a-z]{3}|[ap]m")]
    moments[wordy.index] = pd.to_datetime(wordy, format="mixed", utc=True, errors="coerce").dt.as_unit("us")
    if (wrong := (moments.isna() & (spellings != "")).to_numpy(bool)).any():
        column.refuse(wrong[codes], "is not a date. Write times like 2024-01-31 13:45:00, or as numbers.")
    return _moments(pa.array(moments).take(codes))


def _as_iso(local: pd.DataFrame, order: str) -> pd.Series:
    year, month, day = (local[part] for part in ORDERS[order])
    century = np.where(year.str.len() > 2, "", np.where(year >= "70", "19", "20"))
    return century + year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2)


def _possible_orders(local: pd.DataFrame) -> list[str]:
    """The orders of day, month and year that these dates leave open; at least one."""
    local = local.drop_duplicates()
    days = {
        order: pd.to_datetime(_as_iso(local, order), format="%Y-%m-%d", errors="coerce") for order in ORDERS
    }
    # The orders that read the most dates are kept, so that one bad date is reported as such.
    most = max(read.count() for read in days.values())
    spans = {order: read.max() - read.min() for order, read in days.items() if read.count() == most}
    if "day-first" in spans and (local["mark"] == ".").all():
        spans.pop("month-first", None)
    # Nearly any 31/01/24 is also a date with the year first. But days taken for years spread over decades.
    if "year-first" in spans and spans["year-first"] > 3 * min(spans.values()):
        del spans["year-first"]
    return list(spans)
