import csv
import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrec.core.errors import UserError
from jaxrec.reporting.study import summary_table
from jaxrec.reporting.tables import csv_table, export_table, html_table, latex_table, markdown_table
from tests.reporting.made_up import make_run

TABLE = pd.DataFrame({"name": ["007", "b"], "agent.rate": [3e-4, 1.0], "mean": [-1.23456, np.nan]})


def named(name):
    return pd.DataFrame({"name": [name], "seeds": [3]})


def test_runs_that_share_a_name_stay_apart():
    table = summary_table(
        [make_run(name, settings={"agent.sigma": n}) for n, name in enumerate(["a", "a", "a (2)"])]
    )
    assert table["name"].nunique() == 3
    assert table["seeds"].tolist() == [3, 3, 3]


def test_summary_ranks_within_environments_and_fills_in_fixed_settings():
    sweep = make_run("sweep", {"agent.sigma": [0.2, 0.3]})
    other = make_run("other", settings={"env": "ml-1m"}, references={"oracle": 19.0})
    table = summary_table([sweep, other, make_run("plain")])
    assert table["environment"].tolist() == ["demo", "demo", "demo", "ml-1m"]
    assert table["mean"][:3].is_monotonic_decreasing
    assert table.set_index("name").loc["plain", "agent.sigma"] == 0.1


def test_markdown(tmp_path):
    export_table(TABLE, tmp_path / "table.md")
    assert (tmp_path / "table.md").read_text("utf-8").splitlines() == [
        "| name | agent.rate | mean |",
        "| --- | ---: | ---: |",
        "| 007 | 0.0003 | -1.235 |",
        "| b | 1 | – |",
    ]


def test_markdown_and_latex_escape_their_specials():
    assert r"| a\|b \_c\_ d_e \<i\> \$ |" in markdown_table(named("a|b\n_c_ d_e <i> $"))
    assert r"{[}a\_b{]} \& 5\% \textbackslash{}x\{\} & 3 \\" in latex_table(named(r"[a_b] & 5% \x{}"))


def test_latex_keeps_repeated_punctuation():
    assert "a-{}-b,{},c & 3" in latex_table(named("a--b,,c"))


def test_close_values_of_a_setting_look_different():
    table = pd.DataFrame({"agent.gamma": [0.99999991, 0.99999992]})
    assert markdown_table(table).splitlines()[2:] == ["| 0.99999991 |", "| 0.99999992 |"]


def test_csv_keeps_numbers_whole(tmp_path):
    export_table(TABLE, tmp_path / "table.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv"), TABLE)


@given(st.text('=+-@a1,"\t\r\n ', min_size=1))
def test_csv_cells_are_never_formulas(name):
    _, (cell, seeds) = csv.reader(io.StringIO(csv_table(named(name)), newline=""))
    assert (cell.removeprefix("'"), seeds) == (name, "3")
    assert not cell.lstrip().startswith(tuple("=+-@"))


@given(st.text("<>&\"'/ab;#$", min_size=1))
def test_html_cells_are_text(name):
    assert [cell.text for cell in ElementTree.fromstring(html_table(named(name))).iter("td")] == [name, "3"]


def test_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"must end in \.md"):
        export_table(TABLE, tmp_path / "table.xlsx")
