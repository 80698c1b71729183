"""The standard worlds as users meet them."""

import json
import shutil
from unittest import mock

import jax
import numpy as np
import pytest
from scipy import stats

import jaxrec
from jaxrec.agents import AGENTS, DeepAgent, Transition
from jaxrec.checks import check_environment
from jaxrec.core.errors import MeaninglessError
from jaxrec.envs import Wrapper
from jaxrec.envs.sardine.users import new_users
from jaxrec.envs.standard import StandardWorld, standard_worlds
from jaxrec.evaluation.sessions import play_policy
from jaxrec.store import lookup
from jaxrec.sweeps.planning import make_plan
from tests.conftest import SMALL
from tests.worlds.test_ports import KEY, build

WORLDS = standard_worlds()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("recsim/interest-evolution", {"resample_documents": False}),
        ("sardine/SlateRerank-Bored", {"observation": "partial", "env_embedds": "none"}),
        ("coat", {"remove_recommended": True, "force_length": 10}),
    ],
)
def test_contract(name, values, made_up_coat):
    check_environment(build(name, **values | ({"path": made_up_coat} if name == "coat" else {})))


def test_every_world_has_a_preset_for_every_learner_that_has_a_meaning_there(made_up_coat, monkeypatch):
    monkeypatch.setattr(StandardWorld, "create", classmethod(lambda cls, settings: cls.build(settings)))
    names = [name for name, kind in AGENTS.items() if kind.__module__.startswith("jaxrec.")]
    refused = set()
    for world in WORLDS:
        source, given = lookup.find(world), {"env.path": made_up_coat} if world == "coat" else {}
        for name in names:
            try:
                point = make_plan(source, given | {"agent": name}, {}, {}, 1).points[0]
            except MeaninglessError as error:
                assert "at most one item" in str(error)
                refused.add((name, world))
                continue
            assert point.run.sessions * (point.agent.memory().rollout or 1) == 512
    assert len(WORLDS) == 12 and refused == {("slateq", world) for world in WORLDS if "/Slate" in world}


def test_a_grid_over_learners_skips_the_pair_without_meaning():
    with pytest.warns(UserWarning, match="Skipped: slateq"):
        plan = make_plan(lookup.find("sardine/SlateRerank-Bored"), {}, {"agent": ["slateq", "ppo"]}, {}, 1)
    assert [point.agent.name for point in plan.points] == ["ppo"]


def test_a_run_reports_the_planner_and_needs_its_data_no_more(cli, made_up_coat, tmp_path):
    path = shutil.copy(made_up_coat, tmp_path / "coat_pseudoGT_ratingM.ascii")
    sets = [
        f"--set={key}={value}"
        for key, value in (SMALL | {"env.path": tmp_path}).items()
        if "agent" not in key
    ]
    done = cli("train", "--env", "coat", "--agent", "random", "--out", tmp_path / "run", "--json", *sets)
    references = json.loads(done.stdout)["references"]
    assert list(references) == ["random", "popular", "constant", "oracle", "planner"]
    assert (references["oracle"], references["planner"]) == (10, 150)  # two fives and an exit; thirty fives
    log = jaxrec.simulate("coat", 3, policy="planner", settings={"env.path": str(path)})
    assert log["payoff"].tolist() == [5] * 90
    path.unlink()
    run = jaxrec.load(tmp_path / "run")
    assert run.references == references and run.evaluate()["reward"].equals(run.results["reward"])
    forced = run.evaluate(settings={"env.remove_recommended": True, "env.force_length": 10})
    assert forced[["depth", "oracle", "planner"]].to_numpy().tolist() == [[10, 50, 50]] * 2


def test_a_wrapper_that_changes_the_items_rewards_changes_their_sum():
    class Double(Wrapper):
        def step(self, key, state, slate):
            state, step = self.inner.step(key, state, slate)
            return state, step._replace(rewards=2 * step.rewards)

    env = Double.around(build("recsim/interest-evolution"))
    state = env.reset(KEY, 16)
    _, step = jax.jit(env.step)(KEY, state, env.planner(state))
    assert set(Transition.of(None, None, step).reward.tolist()) == set(step.reward.tolist()) == {0, 8}


def test_a_learner_sees_nothing_hidden():
    env = build("recsim/interest-evolution")
    state = env.reset(KEY, 2)
    hidden = state._replace(
        user=state.user._replace(budget=state.user.budget / 2),
        offered=state.offered._replace(value=state.offered.value + 1),
    )
    assert jax.tree.all(jax.tree.map(np.array_equal, env.observe(state), env.observe(hidden)))
    env = build("sardine/SlateRerank-Bored", observation="partial")
    state = jax.jit(env.reset, static_argnums=1)(KEY, 2)
    users = state.users._replace(embedding=1 - state.users.embedding, timers=0 * state.users.timers)
    assert jax.tree.all(
        jax.tree.map(np.array_equal, env.observe(state), env.observe(state._replace(users=users)))
    )


def test_sardines_users_have_the_topics_that_drawing_again_would_give():
    users = jax.jit(new_users, static_argnums=2)(build("sardine/SlateRerank-Bored").settings, KEY, 20_000)
    kept, shares = np.asarray(users.embedding) > 0, stats.binom(10, 0.4).pmf([3, 4, 5])
    assert stats.chisquare(np.bincount(kept.sum(1))[3:], 20_000 * shares / shares.sum()).pvalue > 0.001
    assert stats.chisquare(kept.sum(0)).pvalue > 0.001


@pytest.mark.parametrize(
    ("world", "values", "message"),
    [
        ("recsim/interest-evolution", {"slate_size": 11}, "at most env.num_candidates"),
        ("recsim/interest-evolution", {"no_click_mass": -2}, "cannot be negative"),
        ("recsim/interest-exploration", {"topic_distribution": [0.5, 0.6]}, "add up to 1"),
        ("recsim/interest-exploration", {"user_type_distribution": [1]}, "needs 1 rows"),
        ("recsim/long-term-satisfaction", {"memory_discount": 1}, "below 1"),
        ("sardine/SlateTopK-Bored", {"num_items": 500}, "env_embedds=none"),
        ("sardine/SlateTopK-Bored", {"env_embedds": "missing.npy"}, "Cannot read"),
        ("sardine/SlateTopK-Bored", {"click_model": "given"}, "each position"),
        ("coat", {"path": "missing"}, "Cannot read"),
        ("coat", {"path": __file__}, "Cannot read"),
    ],
)
def test_bad_settings_are_explained(world, values, message):
    with pytest.raises(jaxrec.UserError, match=message):
        build(world, **values)


def test_the_head_that_builds_a_slate_passes_the_myopic_oracle():
    """In SlateRerank-Bored the oracle earns 14.1. The standard error here is about 0.25."""
    source = lookup.find("sardine/SlateRerank-Bored")
    quick = {"agent.width": 8, "agent.critic_widths": [16], "agent.pace": 3}
    point = make_plan(source, {"agent": "ppo"} | quick, {}, {}, 1).points[0]

    @jax.jit
    def greedy_reward(loop):
        policy = loop.agent.policy(loop.advance(loop.init(0), 0, 100).learner)
        return play_policy(loop.env, loop.agent, policy, KEY, 256).reward.mean()

    reward = greedy_reward(point.loop(source.kind.build(point.env)))
    assert reward > 15


def test_a_users_learner_that_shares_a_built_in_name_gets_no_preset(demo):
    with mock.patch.dict(AGENTS):

        class Mine(DeepAgent):
            name = "ppo"

        point = make_plan(demo, {"agent": "ppo"}, {}, {}, 1).points[0]
    assert point.agent == Mine() and point.run.sessions == 32
