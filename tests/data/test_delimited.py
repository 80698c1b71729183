"""Every cell of a CSV or TSV file comes back, wherever its blocks happen to end."""

import csv
import io
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrec.core.errors import UserError
from jaxrec.data import load_dataset
from jaxrec.data.reading import open_table
from jaxrec.data.writing import write_log

HEADER = ["user", "item", "note"]
FILLER = [["1", "2", "x"]] * 198  # puts the end of the first block among the rows under test


def cells_of(path, block=30):
    with (
        mock.patch("jaxrec.data.delimited.BLOCK_CHARACTERS", block),
        open_table(path, "utf-8", [{"user"}]) as table,
    ):
        return [list(row.values()) for row in table.read([0, 1, 2]).to_pylist()]


def rows_of(cell):
    return st.lists(st.tuples(st.just("7"), cell, cell).map(list), min_size=5, max_size=25)


@given(rows_of(st.text('a",;\t\n', max_size=5)), st.sampled_from(",;\t"), st.booleans(), st.integers(1, 60))
def test_quoted_cells(tmp_path_factory, rows, separator, quote_all, block):
    rows = [[user + 3 * separator, *cells] for user, *cells in rows]  # which shows that quotes are in use
    path, text = tmp_path_factory.mktemp("quoted") / "log.csv", io.StringIO()
    csv.writer(text, delimiter=separator, quoting=int(quote_all)).writerows([HEADER, *FILLER, *rows])
    path.write_text(text.getvalue(), newline="")
    assert cells_of(path, block) == FILLER + rows


@given(
    rows_of(st.sampled_from(["a", '"a', '12"', '"a" b', 'a "b"'])),
    st.sampled_from("\t,|"),
    st.integers(1, 60),
)
def test_stray_quotes_are_text(tmp_path_factory, rows, separator, block):
    rows = [[user, "2", note] for user, _, note in rows]
    path = tmp_path_factory.mktemp("stray") / "log.tsv"
    path.write_text("".join(separator.join(row) + "\n" for row in [HEADER, *FILLER, *rows]))
    assert cells_of(path, block) == FILLER + rows


@pytest.mark.parametrize("position", [0, 2, 4])
def test_a_quote_swallows_no_rows_of_a_tsv(position, log, assert_is_the_log, tmp_path):
    notes = pd.Series("fine", log.index)
    notes[[0, 50, 230]] = ['"great', '12"', '"bad']
    log = log.copy()
    log.insert(position, "note", notes)
    log.to_csv(tmp_path / "log.tsv", sep="\t", index=False, quoting=csv.QUOTE_NONE)
    assert_is_the_log(load_dataset(tmp_path / "log.tsv"))


def test_stray_quotes_among_cells_of_many_lines_are_refused(tmp_path):
    (tmp_path / "log.csv").write_text('user,item,note\n1,2,"a\nb"\n1,3,"great\n1,4,x\n1,5,"bad\n')
    with pytest.raises(UserError, match="data row 2: a quote"):
        cells_of(tmp_path / "log.csv")


def test_a_header_that_lacks_a_name_shifts_no_columns(log, tmp_path):
    log.to_csv(tmp_path / "log.csv", index_label=False)  # as R writes row names
    with pytest.raises(UserError, match="data row 1: the row does not have 4 cells"):
        load_dataset(tmp_path / "log.csv")


@given(
    st.lists(st.text("=+-@'a1,", min_size=1, max_size=4), min_size=1), st.sampled_from(["str", "category"])
)
def test_written_ids_are_no_formulas_and_come_back(tmp_path_factory, ids, kind):
    path = tmp_path_factory.mktemp("written") / "log.csv"
    write_log([pd.DataFrame({"user": -1, "item": pd.Series(ids, dtype=kind), "=note": "x"})], path)
    with path.open(newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for _, *cells in csv.reader(file) for cell in cells)
    assert cells_of(path) == [["-1", item, "x"] for item in ids]
