"""A DataFrame as HTML, Markdown, LaTeX or CSV. Text in it stays text in each of them."""

import html
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrec.core.errors import UserError
from jaxrec.core.files import staged
from jaxrec.data.formulas import FORMULA
from jaxrec.reporting.labels import setting_texts

MISSING = "–"
FORMATS = frozendict(p="{:.2g}", p_holm="{:.2g}", gap_share="{:.0%}")
# An underscore inside a word is not emphasis, and `gap_share` reads better unescaped.
MARKDOWN_SPECIALS = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
LATEX_SPECIALS = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # at the start of a row they would be arguments of \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", MISSING: "--"}
)
LATEX_LIGATURES = re.compile(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)|(?<=[`!?])(?=`)")  # "--" would be a dash


def export_table(table: pd.DataFrame, path: Path | str) -> None:
    """Writes the table in the format that the suffix names: .md, .csv or .tex."""
    path = Path(path)
    writers = {".md": markdown_table, ".csv": csv_table, ".tex": latex_table}
    if path.suffix.lower() not in writers:
        raise UserError(f"Cannot write a table to {path}: the name must end in {', '.join(writers)}.")
    write_text(writers[path.suffix.lower()](table), path)


def write_text(text: str, path: Path) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def html_table(table: pd.DataFrame) -> str:
    """A bare <table>, which takes its looks from the notebook or page around it."""
    # Jupyter typesets what lies between dollar signs, unless it has one of these classes.
    start = '<table class="dataframe tex2jax_ignore mathjax_ignore">'
    styles = ["" if numeric else ' style="text-align: left"' for numeric in _numeric(table)]

    def line(cells: list[str], tag: str) -> str:
        inner = (f"<{tag}{style}>{cell}</{tag}>" for cell, style in zip(cells, styles, strict=True))
        return f"<tr>{''.join(inner)}</tr>"

    head, *rows = _cells(table, html.escape)
    body = "\n".join(line(row, "td") for row in rows)
    return f"{start}\n<thead>{line(head, 'th')}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"


def markdown_table(table: pd.DataFrame) -> str:
    head, *rows = _cells(table, lambda text: MARKDOWN_SPECIALS.sub(r"\\\g<0>", text))
    rule = ["---:" if numeric else "---" for numeric in _numeric(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *rows])


def latex_table(table: pd.DataFrame) -> str:
    """A `tabular` for the booktabs package."""
    head, *rows = (" & ".join(row) + r" \\" for row in _cells(table, _latex_text))
    columns = "".join("r" if numeric else "l" for numeric in _numeric(table))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def csv_table(table: pd.DataFrame) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: Any) -> Any:
        risky = isinstance(value, str) and re.match(FORMULA, value)
        return f"'{value}" if risky else value

    rows = [[inert(value) for value in row] for row in table.itertuples(index=False)]
    safe = pd.DataFrame(rows, columns=[inert(name) for name in table.columns], dtype=object)
    # With this line ending, a cell that holds either character is quoted and cannot start a new row.
    return safe.to_csv(index=False, lineterminator="\r\n")


def _latex_text(text: str) -> str:
    return "{}".join(piece.translate(LATEX_SPECIALS) for piece in LATEX_LIGATURES.split(text))


def _numeric(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in table.dtypes]


def _cells(table: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    """The header and the rows, as escaped text on one line."""
    columns = [[str(name), *_column_text(str(name), column)] for name, column in table.items()]
    return [[escape(" ".join(cell.splitlines())) for cell in row] for row in zip(*columns, strict=True)]


def _column_text(name: str, column: pd.Series) -> list[str]:
    """Measured figures share their column's decimals. Settings, whose keys are dotted, read as typed."""
    if column.dtype.kind != "f" or "." in name:
        return [text or MISSING for text in setting_texts(column)]
    largest = max((abs(value) for value in column.dropna() if np.isfinite(value)), default=0) or 1
    decimals = min(max(3, 2 - math.floor(math.log10(largest))), 8)
    pattern = FORMATS.get(name, f"{{:z.{decimals}f}}")
    return [MISSING if pd.isna(value) else pattern.format(value) for value in column]
