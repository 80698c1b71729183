"""Each zip in tests/formats is a run, with its environment and checkpoint, as that format's release wrote it.

Never regenerate one: add others for a new format.
"""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import jaxrec
from examples import own_environment, own_learner  # noqa: F401
from jaxrec.agents import AGENTS
from jaxrec.core.settings import setting
from jaxrec.envs.protocol import ENVIRONMENTS
from jaxrec.envs.recogym import RecoGym
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.store import migrations
from jaxrec.store.formats import FORMAT

VERSIONS = range(1, FORMAT)  # today's format gets its zips when it is released


def opened(name, folder):
    shutil.unpack_archive(Path(__file__).parents[1] / f"formats/{name}.zip", folder)
    run = jaxrec.load(folder)
    # Another processor's rounding can flip the odd click.
    assert run.evaluate()["reward"].tolist() == pytest.approx(run.results["reward"].tolist(), abs=0.5)
    return run


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_run_evaluates_recommends_and_resumes(version, tmp_path):
    run = opened(version, tmp_path)
    good, own = {f"i{n}" for n in range(10)}, set(run.recommend(user="u0", k=1000)["item"])
    assert set(run.recommend(user="u0", exclude_seen=False)["item"]) <= good
    tables, ids = run.folder.source.tables, run.folder.source.ids
    _, start, end = tables.histories.bounds[tables.histories.bounds[:, 0] == ids.users.index("u0")][-1]
    assert end > start and not own & {ids.items[item] for item in tables.histories.clicked[start:end]}
    assert jaxrec.resume(run, 320, progress=False).results["iteration"].tolist() == [320]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stored_recogym_sweep_does_too_without_drawing_its_world_again(version, tmp_path, monkeypatch):
    monkeypatch.setattr(RecoGym, "create", None)
    run = opened(f"{version}-recogym", tmp_path)
    assert run.evaluate()["ctr"].tolist() == pytest.approx(run.results["ctr"].tolist(), rel=0.05)
    assert run.recommend(["3"])["item"].tolist() == ["1"]
    assert jaxrec.resume(run, 320, progress=False).results["iteration"].tolist() == [320, 320]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A simulator and runs of commit 751a1d4 on Python 3.11 and jax 0.10.2, with what they gave there."""
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(Path(__file__).parents[1] / "formats/1-learners.zip", folder)
    return folder, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("name", ["slate", "recogym-run", "logged", "plugins"])
def test_format_1_recommends_the_same_scores_and_trains_on_as_it_would_have(released, name, tmp_path):
    run, expected = jaxrec.load(shutil.copytree(released[0] / name, tmp_path / name)), released[1][name]
    for row in run.results.index:
        slate = run.policy(row).recommend(expected["history"], expected["user"], k=3)
        np.testing.assert_allclose(slate["score"], expected["scores"][row], atol=1e-5)
        if len(set(expected["scores"][row])) == 3:
            assert slate["item"].tolist() == expected["items"][row]

    more = jaxrec.resume(run, 50, progress=False).metrics.query("iteration == 50")
    for (_, found), wanted in zip(more.iterrows(), expected["metrics_at_50"], strict=True):
        assert found[list(wanted)].to_dict() == pytest.approx(wanted, rel=1e-3, abs=1e-5)
    assert run.policy(0, checkpoint=40).recommend(expected["history"], expected["user"], k=3)[
        "score"
    ].tolist() == pytest.approx(expected["scores"][0], abs=1e-5)


def test_a_format_1_simulator_seeds_a_new_run(released, train):
    with pytest.warns(UserWarning, match="no effect"):
        run = train(env=released[0] / "simulator", agent="ucb", iterations=40)
    assert (run.results["reward"] > run.results["random"]).all()
    assert run.recommend()["item"].str.startswith("i").all()


@pytest.mark.parametrize("name", ["slate", "recogym-run"])
def test_every_setting_that_a_stored_run_predates_has_a_value_that_keeps_its_behaviour(released, name):
    folder = jaxrec.load(released[0] / name).folder
    for point, stored in zip(folder.plan.points, folder.points, strict=True):
        unstored = point.flat().keys() - stored.keys() - migrations.ADDED_SETTINGS.keys()
        assert unstored == ({"agent.item_rate"} if point.agent.name == "a2c" else set())  # a2c never reads it


def test_new_defaults_and_settings_do_not_reach_a_stored_run(released):
    fields = {"tower": "learned", "sigma": 9.0}
    annotations = {"tower": str, "sigma": float}
    with mock.patch.dict(AGENTS):
        type("Later", (AGENTS["hac"],), {"name": "hac", "__annotations__": annotations, **fields})
        agent = jaxrec.load(released[0] / "slate").folder.plan.points[0].agent
    assert (type(agent).__name__, agent.tower, agent.sigma) == ("Later", "features", 0.06)


@pytest.mark.parametrize("version", [1, FORMAT])
def test_adding_a_setting_to_a_world_does_not_orphan_its_stored_tables(released, train, version):
    class MoreSettings(own_environment.BaitSettings):
        rooms: int = setting(3, "Added later.")

    with mock.patch.dict(ENVIRONMENTS):
        path = released[0] / "plugins"
        if version > 1:
            with pytest.warns(UserWarning, match="no effect"):
                path = train(env=own_environment.Bait, agent="ucb", iterations=1).path

        class Later(own_environment.Bait):
            name = "bait"
            settings: MoreSettings

            @classmethod
            def create(cls, settings):
                env = super().create(settings)
                return env.replace(catalogue=env.catalogue.replace(items=0 * env.catalogue.items))

        folder = jaxrec.load(path).folder
        np.testing.assert_array_equal(folder.env(folder.plan.point(0)).catalogue.items, 2 * np.eye(4) - 0.5)


def test_a_stored_simulator_passes_through_migrations_and_added_settings(released, monkeypatch):
    def doubled(tables):
        return migrated(tables) | {"catalogue.popularity": 2 * tables["catalogue.popularity"]}

    migrated = migrations.MIGRATIONS[1].tables
    before = jaxrec.environment(released[0] / "simulator").catalogue.popularity
    monkeypatch.setattr(migrations, "MIGRATIONS", {1: migrations.MIGRATIONS[1]._replace(tables=doubled)})
    monkeypatch.setattr(migrations, "ADDED_SETTINGS", {"model.added": 7, "model.width": 999})
    with mock.patch.object(ModelSettings, "flat", return_value={"model.added": 0, "model.width": 0}):
        opened = jaxrec.Simulator.open(released[0] / "simulator")
    np.testing.assert_array_equal(opened.tables.catalogue.popularity, 2 * before)
    assert opened.settings["model.added"] == 7 and opened.settings["model.width"] < 999
