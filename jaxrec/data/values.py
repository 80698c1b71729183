"""What the cells of a column mean as text, ids, numbers or times."""

import contextlib
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.core.errors import UserError

MISSING = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"]  # never applied to ids
WORDS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
ROUNDED = r"^\d[.,]\d{1,5}E\+(09|[1-9]\d)$"  # a long number as a spreadsheet shows and saves it
LOCAL_DATE = r"^(?P<first>\d\d?)(?P<mark>[./-]) ?(?P<second>\d\d?)[./-] ?(?P<year>\d{4}|\d\d)\b,?"


@dataclass(frozen=True)
class Column:
    table: str
    name: str
    cells: pa.ChunkedArray

    def refuse(self, wrong: np.ndarray | pa.ChunkedArray, problem: str) -> NoReturn:
        """Raises an error that shows the first of the cells marked `wrong`."""
        row = pc.index(pa.chunked_array([wrong]) if isinstance(wrong, np.ndarray) else wrong, True).as_py()
        value = str(self.cells[row].as_py())[:60]
        raise UserError(f"{self.table}, data row {row + 1}: {value!r} in column {self.name!r} {problem}")

    def text(self) -> pa.ChunkedArray:
        """[rows] text without surrounding spaces; empty where missing."""
        try:
            return pc.utf8_trim_whitespace(self.cells.cast(pa.string())).fill_null("")
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise UserError(
                f"{self.table}: column {self.name!r} holds {self.cells.type}, not text."
            ) from error

    def ids(self) -> pa.ChunkedArray:
        """[rows] ids as text, spelt as they were written; empty where missing."""
        if pa.types.is_floating(self.cells.type):  # what pandas makes of integers with gaps
            values = self.cells.to_numpy()
            inexact = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
            if inexact.any():
                self.refuse(inexact, "has lost digits by being stored as a float. Store ids as text.")
            if not (values % 1 > 0).any():
                return pa.chunked_array(
                    [pa.array(values, pa.int64(), from_pandas=True).cast("str")]
                ).fill_null("")
        text = self.text()
        if pc.any(rounded := pc.match_substring_regex(text, ROUNDED)).as_py():
            self.refuse(rounded, "is an id that a spreadsheet has rounded. Export the column as text.")
        return text

    def numbers(self, advice: str = "Write numbers like 1234.5.") -> np.ndarray:
        """[rows] float64; NaN where missing."""
        values, wrong = self.try_numbers()
        if wrong.any():
            self.refuse(wrong, f"is not a number, or not clearly one. {advice}")
        return values

    def try_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        """[rows] float64, and [rows] which cells hold something other than a number."""
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            values = self.cells.cast(pa.float64(), safe=False).to_numpy()
            return values, np.isinf(values)
        codes, spellings = self._spellings()
        plain = spellings.str.lower().replace(WORDS)
        grouped = plain.str.fullmatch(r"\d{1,3}([., '’]\d{3}){2,}")  # 1,600,000,000
        plain = plain.mask(grouped, plain.str.replace(r"\D", "", regex=True))
        # 1,234 may be a thousand or about one, unless another cell shows that the comma is a decimal point.
        if (plain.str.fullmatch(r"-?\d+,\d+(e.*)?") & ~plain.str.fullmatch(r"-?[1-9]\d?\d?,\d{3}")).any():
            plain = plain.str.replace(",", ".")
        values = pd.to_numeric(plain, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        return values[codes], (~np.isfinite(values) & (spellings != "").to_numpy(bool))[codes]

    def times(self, date_order: str) -> np.ndarray:
        """[rows] float64 that rise with time; NaN where missing. Only their order matters."""
        if pa.types.is_timestamp(self.cells.type) or pa.types.is_date(self.cells.type):
            ticks = self.cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
            return ticks.cast(pa.float64(), safe=False).to_numpy()
        head = Column(self.table, self.name, self.cells[:1000])
        rounded = pc.match_substring_regex(head.text(), ROUNDED).to_numpy()
        if rounded.mean() > 0.5:
            self.refuse(rounded, "is a time that a spreadsheet has rounded. Export it with all its digits.")
        if head.try_numbers()[1].sum() > np.isfinite(head.try_numbers()[0]).sum():
            return self._dates(date_order)
        return _in_one_unit(self.numbers())

    def _spellings(self) -> tuple[np.ndarray, pd.Series]:
        """[rows] codes into the distinct texts, in which every spelling of "missing" is empty."""
        codes, distinct = encode(self.text())
        spellings = pc.utf8_normalize(distinct, "NFKC").to_pandas().astype("string")
        return codes, spellings.mask(spellings.str.lower().isin(MISSING), "")

    def _dates(self, date_order: str) -> np.ndarray:
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # plain ISO is 20x faster so
            return Column(self.table, self.name, self.cells.cast(pa.timestamp("us"))).times(date_order)
        codes, spellings = self._spellings()
        parts = spellings.str.extract(LOCAL_DATE).dropna()
        if len(parts):
            if date_order == "auto":
                date_order = _date_order(parts)
            if date_order == "auto":
                self.refuse(
                    np.isin(codes, parts.index),
                    "may have the day or the month first. Set data.date_order to day-first or month-first.",
                )
            day, month = parts["first"], parts["second"]
            if date_order == "month-first":
                day, month = month, day
            year = parts.year.str.replace(r"^([7-9]\d)$", r"19\1", regex=True).str.replace(
                r"^(\d\d)$", r"20\1", regex=True
            )
            clock = spellings[parts.index].str.replace(LOCAL_DATE, "", regex=True)
            spellings[parts.index] = year + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + clock
        moments = pd.to_datetime(spellings, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
        # The lenient parser is slow and fills in what a cell lacks, so it only gets dates with words in them.
        wordy = moments.isna() & spellings.str.contains(r"(?i)[a-z]{3}.*\d\d|\d{4}.*(?:[a-z]{3}|[ap]m)")
        moments[wordy] = pd.to_datetime(
            spellings[wordy], format="mixed", utc=True, errors="coerce"
        ).dt.as_unit("us")
        wrong = (moments.isna() & (spellings != "")).to_numpy(bool)
        if wrong.any():
            self.refuse(wrong[codes], "is not a date. Write times like 2024-01-31 13:45:00, or as numbers.")
        return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()[codes]


def encode(text: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """[rows] int32 codes, and the distinct values that they point to."""
    chunks = text.dictionary_encode().chunks
    if not chunks:
        return np.empty(0, np.int32), pa.array([], pa.string())
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[-1].dictionary


def _date_order(parts: pd.DataFrame) -> str:
    """What the dates themselves show, or "auto" if they leave it open."""
    if (parts["first"].astype(int) > 12).any():
        return "day-first"
    if (parts["second"].astype(int) > 12).any():
        return "month-first"
    return "day-first" if (parts["mark"] == ".").all() else "auto"


def _in_one_unit(times: np.ndarray) -> np.ndarray:
    """Puts a column that mixes Unix seconds and milliseconds (of 1979 to 2096) into milliseconds."""
    seconds, milliseconds = (times > 3e8) & (times < 4e9), (times > 3e11) & (times < 4e12)
    if seconds.any() and milliseconds.any() and (seconds | milliseconds | np.isnan(times)).all():
        return np.where(seconds, times * 1000, times)
    return times
