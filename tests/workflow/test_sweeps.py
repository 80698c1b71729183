import dataclasses
import shutil
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxrec
from examples.own_environment import Bait
from examples.own_learner import Awr
from jaxrec import UserError
from jaxrec.agents import AGENTS, DeepAgent
from jaxrec.envs.recogym import RecoGym, RecoGymSettings
from jaxrec.store.source import Generated, TableFolder
from jaxrec.sweeps import batched, capacity, runner
from jaxrec.sweeps.planning import make_plan

FIGURES = ["reward", "depth", "ctr", "coverage"]


def plan(demo, grid=None, ranges=None, **base):
    return make_plan(demo, {"agent": "hac"} | base, grid or {}, ranges or {}, 20)


def test_a_numeric_grid_compiles_once_and_leaves_each_seed_its_own_stream(train, trained, monkeypatch):
    compiled, program = [], batched._program
    monkeypatch.setattr(
        batched, "_program", lambda function, *more: compiled.append(function) or program(function, *more)
    )
    rate, sigma = trained.settings["agent.rate"], trained.settings["agent.sigma"]
    swept = train(grid={"agent.rate": [0, 1e-4, rate], "agent.sigma": [sigma, 0.1, 1]}, seeds=4)
    assert compiled.count(batched._Advance(1)) == 1
    results = swept.results
    assert len(results) == 36 and results["reward"].nunique() > 30
    same = results[
        (results["agent.rate"] == rate) & (results["agent.sigma"] == sigma) & (results["seed"] < 2)
    ]
    np.testing.assert_array_equal(same[FIGURES], trained.results[FIGURES])
    assert swept.best()["agent.rate"].item() == rate
    assert len(swept.compare()) == 9 * 8 / 2


def test_one_seed_on_one_device_equals_that_seed_on_two(train, trained):
    pd.testing.assert_frame_equal(train(seeds=1).metrics, trained.metrics.query("run == 0"), rtol=1e-4)


def test_waves_give_the_same_results_and_can_drop_their_replay(train, trained, monkeypatch):
    monkeypatch.setattr(capacity, "runs_at_once", lambda *_: 2)
    with pytest.warns(UserWarning, match="drop their replay"):
        waves = train({"run.keep_gb": 0}, seeds=4)
    assert len(waves.folder.waves) == 2 and not any(wave.states.exists() for wave in waves.folder.waves)
    pd.testing.assert_frame_equal(waves.results[:2], trained.results)
    pd.testing.assert_frame_equal(waves.evaluate()[FIGURES], waves.results[FIGURES])

    seen = []
    jaxrec.resume(waves, callback=seen.append)
    assert not seen


def test_a_nan_run_fails_alone_and_is_never_averaged(train, trained):
    with pytest.warns(UserWarning, match="failed at iteration"):
        swept = train(grid={"agent.q_rate": [trained.settings["agent.q_rate"], 1e30]})
    results = swept.results
    assert results["status"].tolist() == ["finished"] * 2 + ["failed"] * 2
    assert results["failed_at"][2:].between(1, 20).all() and results["reward"][2:].isna().all()
    np.testing.assert_array_equal(results[FIGURES][:2], trained.results[FIGURES])
    assert swept.summary()["failed"].tolist() == [0, 2]
    assert swept.evaluate()["reward"].isna().tolist() == [False, False, True, True]
    assert swept.evaluate(checkpoint="best")["iteration"][2:].tolist() == [0, 0]
    for checkpoint in ("latest", "best"):
        with pytest.raises(UserError, match="failed"):
            swept.policy(3, checkpoint)


def test_own_learner_and_environment_get_sweeps_checkpoints_and_reports(train, tmp_path):
    seen = []
    grid = {"td": ["standard", "decomposed"], "env.luck": [0.0, 1.0]}
    swept = train({"run.tensorboard": True}, env=Bait, agent=Awr, grid=grid, callback=seen.append)
    assert swept.results["status"].eq("finished").all() and swept.results["oracle"].eq(0.5).all()
    assert (
        seen[-1].done == 1 and sum(len(progress.metrics) for progress in seen) == len(swept.metrics) == 8 * 6
    )
    assert len(list(swept.path.glob("tensorboard/*/events*"))) == 8
    pd.testing.assert_frame_equal(swept.evaluate(), swept.results, check_dtype=False)
    jaxrec.report(swept, tmp_path / "report.html")
    assert "awr" in (tmp_path / "report.html").read_text()

    # A run names its learner, and nothing more: an unknown name is never imported.
    manifest = swept.path / "run.json"
    manifest.write_text(manifest.read_text().replace('"awr"', '"os:system"'))
    with pytest.raises(UserError, match="--plugin"):
        jaxrec.evaluate(swept.path)


def test_a_moved_run_evaluates_every_snapshot_here_and_elsewhere(trained, tmp_path):
    moved = jaxrec.load(shutil.copytree(trained.path, tmp_path / "moved"))
    every = moved.evaluate(checkpoint="all")
    assert every["iteration"].tolist() == [0, 40, 80, 120] * 2
    np.testing.assert_array_equal(every.query("iteration == 120")[FIGURES], trained.results[FIGURES])
    np.testing.assert_array_equal(
        every.query("iteration == 40")[FIGURES], moved.evaluate(checkpoint=40)[FIGURES]
    )
    assert moved.evaluate(checkpoint="best")["iteration"].min() > 0

    lax = moved.evaluate(settings={"env.repeats": True})
    assert trained.results["repeat_rate"].eq(0).all() and lax["repeat_rate"].gt(0).all()
    assert (lax["oracle"] > trained.results["oracle"]).all()
    with pytest.raises(UserError, match="not those of bait"):
        moved.evaluate(Bait)
    with pytest.raises(UserError, match="0, 40, 80, 120"):
        moved.evaluate(checkpoint=7)


def test_another_simulator_must_have_the_same_items(trained, demo):
    catalogue = demo.tables.catalogue.replace(names=dataclasses.replace(demo.ids, items=demo.ids.items[::-1]))
    other = dataclasses.replace(demo, tables=demo.tables.replace(catalogue=catalogue))
    with pytest.raises(UserError, match="items differ"):
        trained.evaluate(other)


def test_sizes_make_groups_and_numbers_do_not(demo):
    made = plan(demo, {"agent.sigma": [0.1, 0.2], "agent.width": [8, 16], "env.boredom": [0, 1]})
    assert list(made.groups()) == [range(16), range(16, 32)]
    assert {made.point(run).agent.width for run in range(16)} == {8}


def test_a_grid_over_learners_skips_what_has_no_meaning(demo):
    with pytest.warns(UserWarning):
        made = plan(
            demo, {"agent": ["supervised", "dueling-dqn", "dqn"], "agent.td": ["standard", "decomposed"]}
        )
    assert [point.agent.name for point in made.points] == ["supervised", "dueling-dqn", "dqn", "dqn"]


def test_random_search_is_repeatable_and_within_its_ranges(demo):
    ranges = {
        "agent.rate": "log:1e-5:1e-1",
        "agent.gamma": "0.5:0.6",
        "agent.beta": [True, False],
        "agent.width": "8:64",
    }
    agents = [point.agent for point in plan(demo, ranges=ranges).points]
    assert agents == [point.agent for point in plan(demo, ranges=ranges).points] and len(agents) == 20
    assert all(1e-5 <= agent.rate <= 0.1 and 0.5 <= agent.gamma <= 0.6 for agent in agents)
    assert 1e-4 < np.median([agent.rate for agent in agents]) < 1e-2


def test_a_thousand_runs_are_planned_within_the_memory_given(demo, tmp_path):
    with pytest.warns(UserWarning, match="drop their replay"):
        waves, keep = capacity.plan_waves(
            plan(demo, **{"run.seeds": 1024, "run.memory_gb": 1, "run.iterations": 1}), demo, tmp_path
        )
    assert [run for wave in waves for run in wave] == list(range(1024))
    assert max(map(len, waves)) * 3 * 38e6 < 1e9 and not keep


def test_too_little_disk_is_refused_before_training(train, monkeypatch, tmp_path):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 1000))
    with pytest.raises(UserError, match="disk"):
        train(out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_an_interrupted_extension_does_not_mix_lengths(train, monkeypatch):
    def stop_in_the_second_wave(progress):
        if progress.runs.start == 2:
            raise InterruptedError

    monkeypatch.setattr(capacity, "runs_at_once", lambda *_: 2)
    run = train(seeds=4, iterations=40)
    with pytest.raises(InterruptedError):
        jaxrec.resume(run, 80, callback=stop_in_the_second_wave)
    assert run.summary()[["seeds", "unfinished"]].to_numpy().tolist() == [[2, 2]]


def test_an_accelerator_vmaps_its_share_within_its_memory(train, trained, monkeypatch):
    for module in (capacity, batched):
        monkeypatch.setattr(module, "accelerator_bytes", lambda: 50e6)
    run = train(seeds=5, iterations=20)
    pd.testing.assert_frame_equal(
        run.metrics[:2], trained.metrics.query("iteration == 20").reset_index(drop=True), rtol=1e-2
    )
    with pytest.raises(UserError, match="the accelerator has"):
        train({"agent.replay_size": 10**6})


def test_an_accelerator_compiles_the_next_wave_before_it_trains_this_one(train, trained, monkeypatch):
    events, prepare = [], batched.BatchedRuns.prepare
    monkeypatch.setattr(capacity, "runs_at_once", lambda *_: 2)
    monkeypatch.setattr(runner, "on_cpu", lambda: False)
    monkeypatch.setattr(
        batched.BatchedRuns, "prepare", lambda self: events.append("compile") or prepare(self)
    )
    run = train(seeds=6, callback=lambda progress: progress.iteration or events.append(progress.runs.start))
    assert events == ["compile", "compile", 0, "compile", 2, 4]
    pd.testing.assert_frame_equal(run.results[:2], trained.results)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({}, "define the method `losses`"),
        ({"losses": lambda self, nets, batch: {"loss": batch.reward}}, "must be a scalar"),
        (
            {"losses": lambda self, nets, batch: {"loss": 1.0 if self.sigma else 0.0}},
            "sweeps.py, .*jnp.where",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:agent.* has no effect")
def test_a_learners_first_slips_are_named(train, methods, message):
    with mock.patch.dict(AGENTS), pytest.raises(UserError, match=message):
        train(agent=type("Slip", (DeepAgent,), {"name": "slip"} | methods))


def test_a_subclass_of_recogym_keeps_its_own_tables(tmp_path):
    def create(cls, settings):
        env = super(cls, cls).create(settings)
        return env.replace(catalogue=env.catalogue.replace(items=env.catalogue.items[:, :3]))

    kind = type("Narrow", (RecoGym,), {"create": classmethod(create)})
    settings = RecoGymSettings(num_products=10, K=2, number_of_flips=0, training_users=40)
    folder = TableFolder(tmp_path, lambda: {"only": settings})
    Generated(kind).store(folder)
    assert Generated(kind, folder).env(settings).catalogue.items.shape == (10, 3)


def test_slips_in_a_subclass_are_not_ignored():
    with pytest.raises(UserError, match="name"):
        jaxrec.train(type("Nameless", (Bait,), {}))
    with pytest.raises(UserError, match="annotation"):
        type("Unannotated", (Awr,), {"sigma": 0.5})


def test_the_strides_of_a_gpu_give_the_same_iterations():
    loop = jaxrec.Loop(jaxrec.environment(Bait), AGENTS["ucb"]())
    plain, strided = jax.jit(
        lambda: [loop.advance(loop.init(0), jnp.int32(3), jnp.int32(15), 6, stride) for stride in (1, 4)]
    )()
    jax.tree.map(np.testing.assert_allclose, plain, strided)
