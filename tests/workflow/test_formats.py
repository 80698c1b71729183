"""Each zip in tests/formats is a run, with its environment and checkpoint, as that format's release wrote it.

Never regenerate one: add others for a new format.
"""

import shutil
from pathlib import Path

import pytest

import jaxrec
from jaxrec.envs.recogym import RecoGym
from jaxrec.store.formats import FORMAT

VERSIONS = range(1, FORMAT + 1)


def opened(name, folder):
    shutil.unpack_archive(Path(__file__).parents[1] / f"formats/{name}.zip", folder)
    run = jaxrec.load(folder)
    # Another processor's rounding can flip the odd click.
    assert run.evaluate()["reward"].tolist() == pytest.approx(run.results["reward"].tolist(), abs=0.5)
    return run


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_run_evaluates_recommends_and_resumes(version, tmp_path):
    run = opened(version, tmp_path)
    assert set(run.recommend(user="u0")["item"]) <= {f"i{n}" for n in range(10)}  # the log's ten good items
    assert jaxrec.resume(run, 320, progress=False).results["iteration"].tolist() == [320]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_recogym_sweep_does_too_without_drawing_its_world_again(version, tmp_path, monkeypatch):
    monkeypatch.setattr(RecoGym, "create", None)
    run = opened(f"{version}-recogym", tmp_path)
    assert run.evaluate()["ctr"].tolist() == pytest.approx(run.results["ctr"].tolist(), rel=0.05)
    assert run.recommend(["3"])["item"].tolist() == ["1"]
    assert jaxrec.resume(run, 320, progress=False).results["iteration"].tolist() == [320, 320]
