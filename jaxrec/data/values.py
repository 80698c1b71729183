"""What the cells of a column mean as text, ids or numbers."""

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
LETTERS = {"t": "1", "f": "0", "": ""}  # only in a column with nothing else, since F is also a gender
ROUNDED = r"^\d[.,]\d{1,5}E\+(09|[1-9]\d)$"  # a long number as a spreadsheet shows and saves it
UNIT = r"(?:us|r|c|a)?\$|[€£¥₹₩₽₺₪₫฿%]|\b(?:usd|eur|gbp|chf|jpy|cny|inr|cad|aud|kr|zł|kč)\b"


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
        return self.text()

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
        codes, spellings = self.spellings()
        plain = spellings.str.lower()
        plain = _without_notation(plain.replace(LETTERS if plain.isin(LETTERS).all() else WORDS))
        values = pd.to_numeric(plain, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        return values[codes], (~np.isfinite(values) & (spellings != "").to_numpy(bool))[codes]

    def spellings(self) -> tuple[np.ndarray, pd.Series]:
        """[rows] codes into the distinct texts, in which every spelling of "missing" is empty."""
        codes, distinct = encode(self.text())
        spellings = pc.utf8_normalize(distinct, "NFKC").to_pandas().astype("string")
        return codes, spellings.mask(spellings.str.lower().isin(MISSING), "")

    def share(self, pattern: str) -> float:
        """The share of the cells that match, among those that are not empty."""
        text = self.text()
        return pc.mean(pc.match_substring_regex(text.filter(pc.not_equal(text, "")), pattern)).as_py() or 0.0

    def commonest(self) -> str:
        """The commonest values with their counts, for a message."""
        counts = self.text().to_pandas().value_counts()
        shown = [f"{value[:40]!r} ({count:,})" for value, count in counts.head(10).items()]
        return ", ".join(shown) + (", ..." if len(counts) > len(shown) else "")


def encode(text: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """[rows] int32 codes, and the distinct values that they point to."""
    chunks = text.dictionary_encode().chunks
    if not chunks:
        return np.empty(0, np.int32), pa.array([], pa.string())
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[-1].dictionary


def _without_notation(spellings: pd.Series) -> pd.Series:
    """Numbers as Python spells them, from "$1,234.50", "1.234,50 €", "1 600 000" and the like."""
    units = spellings.str.extract(f"({UNIT})")[0]
    if units.nunique() == 1:  # amounts in several currencies cannot be compared
        spellings = spellings.str.replace(rf"\s*(?:{UNIT})\s*", "", regex=True)
    whole = spellings.str.fullmatch(r"-?\d{1,3}([., '’]\d{3}){2,}")
    # Prices do not have three decimals, so $1,234 is a whole number.
    whole |= units.notna() & (units != "%") & spellings.str.fullmatch(r"-?[1-9]\d?\d?[, '’]\d{3}")
    whole |= (units == "€") & spellings.str.fullmatch(r"-?[1-9]\d?\d?\.\d{3}")
    spellings = spellings.mask(whole, spellings.str.replace(r"[^\d-]", "", regex=True))
    for thousands, decimal in [("[, '’]", r"\."), ("[. '’]", ",")]:
        grouped = spellings.str.fullmatch(rf"-?\d{{1,3}}({thousands}\d{{3}})+{decimal}\d+")
        spellings = spellings.mask(grouped, spellings.str.replace(thousands, "", regex=True))
    # 1,234 may be a thousand or about one, unless another cell shows that the comma is a decimal point.
    unclear = spellings.str.fullmatch(r"-?[1-9]\d?\d?,\d{3}")
    if (spellings.str.fullmatch(r"-?\d+,\d+(e.*)?") & ~unclear).any():
        return spellings.str.replace(",", ".")
    return spellings
