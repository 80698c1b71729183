"""Runs the manual's snippets, the notebooks and the experiments, with training cut to a small size."""

import re
import runpy
import shlex
import sys
from pathlib import Path
from unittest import mock

import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from nbclient import NotebookClient

from jaxrec.agents import AGENTS
from jaxrec.api import training as api
from jaxrec.api import worlds
from tests.conftest import SMALL

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore:agent.* has no effect")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, demo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(api, "_draw_curve", lambda run: None)  # other tests draw it, and it is slow
    with mock.patch.dict(AGENTS):  # a plugin replaces the class of the same name that other tests import
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def snippets(page):
    return re.findall(r"```(sh|python|toml)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda path: path.name)
def test_snippets(page, cli, demo, monkeypatch):
    make_plan, fit_log, namespace = api.make_plan, worlds.fit_log, {}
    monkeypatch.setattr(  # the `demo` fixture has made this very fit
        worlds,
        "fit_log",
        lambda data, *given, **more: demo if data == "demo" else fit_log(data, *given, **more),
    )
    monkeypatch.setattr(
        api, "make_plan", lambda source, base, *search: make_plan(source, base | SMALL, *search)
    )
    Path("examples").symlink_to(ROOT / "examples")
    for language, code in snippets(page):
        if language == "python":
            exec(code, namespace)
        elif language == "toml":
            Path("sweep.toml").write_text(code)
            assert cli("sweep", "--config", "sweep.toml", "--samples", 1).returncode == 0
        for line in re.findall(r"^jaxrec (.*)", code, re.MULTILINE) if language == "sh" else []:
            done = cli(*shlex.split(line, comments=True))
            assert done.returncode == 0, (line, done.stderr)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks(path):
    notebook = nbformat.read(path, 4)
    shrink = (
        "import jaxrec.api.training as t; p = t.make_plan; t.make_plan = lambda e, b, *s: p(e, b | {}, *s)"
    )
    notebook.cells.insert(0, nbformat.v4.new_code_cell(shrink.format(SMALL)))
    NotebookClient(notebook, timeout=600).execute()
    assert any(
        "image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    )


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("experiments")


@pytest.mark.parametrize(
    "name",
    sorted(path.stem for path in ROOT.glob("experiments/*.py") if "__main__" in path.read_text("utf-8")),
)
def test_quick_experiments(name, runs, monkeypatch):
    shared = ["--runs", str(runs)] if name.startswith(("td_", "real_ranking")) else []
    monkeypatch.setattr(sys, "argv", [name, "--quick", "--out", "results", *shared])
    monkeypatch.delitem(sys.modules, f"experiments.{name}", raising=False)  # another may have imported it
    runpy.run_module(f"experiments.{name}", run_name="__main__", alter_sys=True)
    written = sorted(Path("results").iterdir())
    assert any(path.name.startswith(name) for path in written)
    for path in written:  # each is a small version of a published result
        published = ROOT / "experiments/results" / path.name.replace("_demo_", "_ml-1m_")
        if path.suffix == ".png":
            assert published.exists() and imread(path).std() > 0
            continue
        ours, theirs = pd.read_csv(path), pd.read_csv(published)
        assert len(ours) and set(ours) <= set(theirs), path.name
        complete = [key for key in ours.select_dtypes("number") if theirs[key].notna().all()]
        assert complete and np.isfinite(ours[complete]).all(axis=None), path.name
