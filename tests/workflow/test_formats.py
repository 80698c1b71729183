"""Each zip in tests/formats is a run, with its simulator and checkpoint, as that format's release wrote it.

Never regenerate one: add another for a new format.
"""

import shutil
from pathlib import Path

import pytest

import jaxrec
from jaxrec.storage import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_evaluates_recommends_and_resumes(version, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / f"formats/{version}.zip", tmp_path / "run")
    run = jaxrec.load(tmp_path / "run")
    # Another processor's rounding can flip the odd click.
    assert run.evaluate()["reward"].tolist() == pytest.approx(run.results["reward"].tolist(), abs=0.5)
    assert set(run.recommend(user="u0")["item"]) <= {f"i{n}" for n in range(10)}  # the log's ten good items
    assert jaxrec.resume(run, 320, progress=False).results["iteration"].tolist() == [320]
