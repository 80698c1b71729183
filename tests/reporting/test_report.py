import base64
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from jaxrec.core.errors import UserError
from jaxrec.reporting.report import write_report
from tests.reporting.made_up import make_run

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def report(tmp_path):
    def page(*runs):
        write_report(runs, tmp_path / "report.html")
        return (tmp_path / "report.html").read_text("utf-8")

    return page


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def test_one_run_of_one_seed(report):
    page = report(make_run(seeds=1))
    assert sections(page) == ["curves", "comparison", "losses", "settings"]
    assert page == report(make_run(seeds=1))


def test_a_large_sweep_is_whole_small_and_self_contained(report):
    grid = {"agent.td": ["standard", "decomposed"], "agent.sigma": np.logspace(-3, 0, 128)}
    page = report(make_run(grid=grid, seeds=4).stop([5, 6], "failed", at=437).stop([9], "running"))
    assert sections(page) == re.findall(
        r"\w+", "curves comparison best pairs failed unfinished sensitivity losses settings"
    )
    assert "2 runs failed" in page
    assert page.count("<td>437</td>") == 2
    assert len(page) < 1_000_000
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))


@pytest.mark.parametrize("status", ["failed", "running", "waiting"])
def test_nothing_has_finished(report, status):
    run = make_run(grid={"agent.sigma": [0.1, 0.2], "agent.gamma": [0.9, 0.99]}, seeds=2).stop(
        range(8), status
    )
    if status == "waiting":
        run.curves = run.metrics = pd.DataFrame()
    page = report(run)
    assert ("8 runs failed" if status == "failed" else "8 runs not finished") in page
    assert "No setting has finished" in page


def test_a_search_over_environments_compares_nothing_across_them(report):
    run = make_run(grid={"env.boredom": np.linspace(0, 1, 12)}, seeds=2)
    run.results["oracle"] += run.results["env.boredom"]
    run.metrics = pd.DataFrame()
    page = report(run)
    assert "12 environments" in page
    assert "pairs" not in sections(page)


def test_effects_of_a_key_are_measured_within_environments(report):
    grid = {"env.miss": [0, 1], "agent.sigma": [0.1, 0.2], "agent.gamma": [0.5, 0.9]}
    page = report(make_run(grid=grid))
    effects = page[page.index('id="sensitivity"') : page.index('id="losses"')]
    rows = [re.findall(r"<td[^>]*>([^<]*)", row)[:2] for row in effects.split("<tr>")[2:]]
    assert sorted(rows) == [
        [f"agent.{key}", f"demo, env.miss={n}"] for key in ("gamma", "sigma") for n in (0, 1)
    ]


def test_mixed_numbers_of_sessions_are_mentioned(report):
    few = make_run("few", settings={"run.eval_sessions": 64, "agent.sigma": 0.3})
    many = make_run("many", settings={"run.eval_sessions": 2048}, references={"oracle": 14.1})
    page = report(few, many)
    assert "different numbers of sessions" in page
    assert {"best", "pairs"} <= set(sections(page))
    assert "different numbers of sessions" not in report(few)


def test_a_csv_report_holds_no_formula(tmp_path):
    runs = [make_run("=1+1", {"agent.encoder": ["@a", "+b"]}, settings={"env": "-c"}), make_run()]
    write_report(runs, tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv")
    assert table.loc[0, ["environment", "name", "agent.encoder"]].tolist() == ["'-c", "'=1+1", "'+b"]


def test_names_stay_text(report):
    name = "_<script>$\\frac{$ & 日本"
    page = report(make_run(name), make_run("\x01\udcff", settings={"agent.encoder": name}))
    assert "<script" not in page
    assert "_&lt;script&gt;$\\frac{$ &amp; 日本" in page
    curves = ElementTree.fromstring(base64.b64decode(re.search(r'base64,([^"]*)', page)[1]))
    assert f"{name} (3 seeds)" in curves.itertext()


def test_the_suffix_chooses_the_format(tmp_path):
    write_report([make_run()], tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv")["oracle"].tolist() == [14]
    with pytest.raises(UserError, match=r"must end in \.html"):
        write_report([make_run()], tmp_path / "report.pdf")
    with pytest.raises(UserError, match="at least one run"):
        write_report([], tmp_path / "report.html")
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_reporting_needs_neither_jax_nor_pyplot():
    code = "import sys, jaxrec.reporting.report; assert not {'jax', 'matplotlib.pyplot'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_swept_values_of_every_kind(report):
    grid = {"env.repeats": [True, False], "agent.critic_widths": ["[64]", 32], "agent.quantiles": [np.nan, 8]}
    sweep = make_run(grid=grid, seeds=2)
    sweep.results["oracle"] += sweep.results["env.repeats"]
    page = report(sweep, make_run(settings={"env.repeats": False}))
    assert "9 settings" in page
    assert "demo, env.repeats=false" in page
