"""Answers that once came from the wrong policy, world or setting."""

import shutil
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxrec
from examples.own_environment import Bait
from examples.revenue import Revenue
from jaxrec import UserError
from jaxrec.agents import AGENTS
from jaxrec.agents.baselines.fixed import Fixed
from jaxrec.core.config import merge
from jaxrec.envs.protocol import ENVIRONMENTS
from jaxrec.envs.recogym import RecoGym
from jaxrec.envs.slate.env import SlateEnv
from jaxrec.store import lookup
from jaxrec.sweeps.draws import draw_settings
from jaxrec.sweeps.effects import without_idle_settings
from jaxrec.sweeps.planning import make_plan

pytestmark = pytest.mark.filterwarnings("ignore:agent.* has no effect")


@pytest.fixture
def copy(trained, tmp_path):
    return jaxrec.load(shutil.copytree(trained.path, tmp_path / "copy"))


@pytest.mark.parametrize("checkpoint", ["latest", "best"])
def test_an_earlier_policy_never_stands_in_for_a_lost_snapshot(copy, checkpoint):
    copy.folder.waves[0].snapshot(120).unlink()
    for use in (copy.policy, copy.evaluate):
        with pytest.raises(UserError, match=r"000000120.npz is missing.*0, 40, 80"):
            use(checkpoint=checkpoint)
    assert len(copy.policy(checkpoint=80).recommend()) == 6


def test_the_untrained_policy_is_served_only_on_request(train, tmp_path):
    def stop(_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        train(out=tmp_path / "run", callback=stop)
    run = jaxrec.load(tmp_path / "run")
    for row in (None, 0):
        with pytest.raises(UserError, match=r"not yet trained|untrained"):
            run.policy(row)
    assert len(run.policy(checkpoint=0).recommend()) == 6


def test_a_run_object_follows_its_folder(copy):
    before = copy.recommend(["3"])
    after = jaxrec.resume(copy.path, 160, progress=False).recommend(["3"])
    assert not before.equals(after) and copy.settings["run.iterations"] == 160
    pd.testing.assert_frame_equal(copy.recommend(["3"]), after)


def test_a_users_folder_or_file_wins_over_a_built_in_name(demo, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jaxrec.Simulator(**vars(demo) | {"name": "mine"}).save("demo")
    with pytest.warns(UserWarning, match=r"your own ./demo"):
        assert lookup.find("demo").name == "mine"
    assert lookup.find(None).name == "demo"

    (tmp_path / "wide").write_text("seeds = 0")
    with pytest.warns(UserWarning, match=r"your own ./wide"), pytest.raises(UserError, match="seeds"):
        jaxrec.train(config="wide")
    shutil.copytree(trained.path, "oracle")
    with pytest.warns(UserWarning, match=r"your own ./oracle"):
        log = jaxrec.simulate(users=4, policy="oracle")
    pd.testing.assert_frame_equal(log, jaxrec.simulate(users=4, policy=trained))


def test_an_evaluation_is_labelled_with_the_settings_that_it_used(train, cli):
    run = train(grid={"env.miss": [-0.2, -1.0]})
    table = run.evaluate(settings={"env.miss": 0})
    assert table["env.miss"].tolist() == [0] * 4 and table["trained.env.miss"].tolist() == [
        -0.2,
        -0.2,
        -1,
        -1,
    ]
    printed = cli("evaluate", run.path, "--set", "env.miss=0").stdout
    assert [line.split()[:2] for line in printed.splitlines()[1:4]] == [
        ["trained.env.miss", "env.miss"],
        ["-0.2", "0"],
        ["-1", "0"],
    ]


@pytest.mark.parametrize(
    "earlier", [{"grid": {"td": ["standard", "decomposed"]}}, {"random": {"agent.td": ["decomposed"]}}]
)
def test_a_later_layer_wins_whether_it_fixes_or_sweeps(earlier):
    values, search = merge(earlier, {"td": "standard"})
    assert values == {"agent.td": "standard"} and not search.grid and not search.random
    assert merge({"td": "standard"}, earlier)[0] == {}
    with pytest.raises(UserError, match=r"agent.td is given twice"):
        merge(earlier | {"td": "standard"})


def test_presets_are_data_that_a_users_values_override():
    def alphas(**values):
        plan = make_plan(lookup.find("recogym"), values, {"agent": ["ucb", "linucb"]}, {}, 1)
        return [point.agent.alpha for point in plan.points]

    assert alphas() == [0.015, 0.012]
    assert alphas(**{"learners.ucb.alpha": 1}) == [1, 0.012]
    assert alphas(**{"learners.ucb.alpha": 1, "agent.alpha": 2}) == [2, 2]


def favourite():
    return 0


def test_a_verb_sees_an_edited_helper_and_an_export_uses_the_learners_own_recommend(
    train, tmp_path, monkeypatch
):
    with mock.patch.dict(AGENTS):

        class Stubborn(Fixed):
            name = "stubborn"

            def scores(self, policy, catalogue, observation):
                return jnp.zeros((len(observation.user), 4)).at[:, 2].set(1)

            def recommend(self, policy, catalogue, observation, k, banned=None):
                shape = len(observation.user), k
                return jnp.full(shape, favourite()), jnp.ones(shape)

        run = train(env=Bait, agent=Stubborn, seeds=1, iterations=1)
        assert run.results["reward"][0] == 0.5 and run.policy().recommend()["item"][0] == "0"
        monkeypatch.setitem(globals(), "favourite", lambda: 3)
        assert run.evaluate()["reward"][0] == 0 and run.policy().recommend()["item"][0] == "3"
        run.policy().export(tmp_path / "export")
    exported = jax.export.deserialize(bytearray((tmp_path / "export/policy.jaxexport").read_bytes()))
    history = np.full((2, 1), -1, np.int32)
    assert exported.call(np.zeros(2, np.int32), history, history)[0].tolist() == [[3], [3]]


def test_a_subclass_of_the_slate_simulator_keeps_the_logs_ids(train, demo):
    with mock.patch.dict(ENVIRONMENTS):

        class Own(SlateEnv):
            name = "own"

            @classmethod
            def create(cls, settings):
                return cls(**vars(demo.env(settings)))

        slate = train(env=Own, agent="popularity", seeds=1, iterations=1).recommend(k=1)
    best = demo.tables.catalogue.popularity.argmax()
    assert slate[["item", "title"]].to_numpy().tolist() == [[demo.ids.items[best], demo.ids.titles[best]]]


@pytest.mark.parametrize("spec", ["0.999:0.9999", "log:0.999:0.9999", "1000.1:1000.2", "1e-9:2e-9"])
def test_a_narrow_range_still_gives_many_draws_within_it(spec):
    draws = [draw["x"] for draw in draw_settings({"x": spec}, 20, set())]
    low, high = map(float, spec.split(":")[-2:])
    assert len(set(draws)) >= 15 and all(low <= x <= high for x in draws)


@pytest.mark.parametrize(
    ("base", "grid", "notice", "points"),
    [
        (
            {"agent": "hac", "agent.td": "standard"},
            {"agent.beta_clip": [2, 3]},
            "beta_clip has no effect on hac with agent.td=standard",
            1,
        ),
        (
            {"agent": "dqn", "agent.td": "standard"},
            {"agent.critic_widths": [[2], [3]]},
            "critic_widths has no effect on dqn",
            1,
        ),
        ({"agent": "ucb"}, {"run.batch": [4, 8]}, "run.batch has no effect on ucb", 1),
        ({"agent": "supervised"}, {"run.batch": [4, 8]}, None, 2),
        ({"agent": "linucb"}, {"agent.context": ["counts", "recency"]}, None, 2),  # only their tables differ
        ({"agent": "ddpg"}, {"agent.item_rate": [0.1, 0.2]}, "item_rate has no effect on ddpg", 1),
        (
            {"agent": "dqn"},
            {"agent.td": ["standard", "decomposed"], "agent.v_rate": [1, 2]},
            "v_rate has no effect on dqn with agent.td=standard",
            4,
        ),
        ({"agent": "a2c", "agent.td": "standard"}, {"agent.beta_clip": [2, 3]}, None, 2),  # its actor uses β
    ],
)
def test_a_setting_without_effect_gets_a_notice(base, grid, notice, points, recwarn):
    source = lookup.find(Bait)
    plan = without_idle_settings(make_plan(source, base, grid, {}, 1), source, [])
    assert len(plan.points) == points
    assert [notice in str(found.message) for found in recwarn] == [True] * bool(notice)


def test_a_subclass_of_a_world_keeps_its_presets():
    with mock.patch.dict(ENVIRONMENTS):

        class Mine(RecoGym):
            name = "mine"

        ours, theirs = (make_plan(lookup.find(x), {"agent": "qr-dqn"}, {}, {}, 1) for x in (Mine, RecoGym))
    assert ours.points[0].agent == theirs.points[0].agent != AGENTS["qr-dqn"]()


def test_a_home_folder_is_found_behind_a_wrapper(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    demo.save(tmp_path / "sim")
    assert lookup.find(f"{Revenue.name}:~/sim").inner.ids == demo.ids


def test_a_plugin_imports_the_file_beside_it(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "beside_a_plugin.py").write_text("NAME = 'from-beside'")
    (tmp_path / "plugin.py").write_text(
        "import beside_a_plugin, jaxrec.agents\nclass Own(jaxrec.agents.QAgent): name = beside_a_plugin.NAME"
    )
    with mock.patch.dict(AGENTS):
        assert "from-beside" in cli("settings", "--plugin", tmp_path / "plugin.py").stdout


LOG = pd.DataFrame(
    [(user, item, (user + item) % 3 == 0) for user in range(12) for item in range(24)],
    columns=["user", "item", "click"],
)


@pytest.mark.parametrize("rate", [1e9, 1e30])
def test_a_fit_that_diverges_is_not_saved(rate, tmp_path):
    with pytest.raises(UserError, match=r"diverged.*model.rate"):
        jaxrec.fit(LOG, tmp_path / "sim", settings={"model.rate": rate})
    assert not list(tmp_path.iterdir())


def test_a_log_with_fewer_items_than_a_slate_is_refused():
    with pytest.raises(UserError, match="slate of 6 cannot be filled from 3 items"):
        jaxrec.fit(LOG.assign(item=LOG["item"] % 3, time=range(len(LOG))))


def test_x64_changes_nothing_in_a_verb(train, trained):
    with jax.enable_x64():
        run = train()
        assert run.recommend(["3"]).equals(trained.recommend(["3"]))
    pd.testing.assert_frame_equal(run.results, trained.results)
