"""The ports beside the real packages: their recorded steps, and their reference policies' rewards."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxrec.envs.protocol import ENVIRONMENTS
from jaxrec.envs.recsim.base import LEVELS, Documents
from jaxrec.envs.recsim.evolution import Viewer
from jaxrec.envs.recsim.satisfaction import Reader
from jaxrec.envs.sardine.env import Sessions
from jaxrec.envs.sardine.users import new_users
from jaxrec.envs.standard import random_slates
from jaxrec.evaluation.references import planner_slates
from jaxrec.evaluation.sessions import play
from jaxrec.ops.topk import best_items
from jaxrec.store import lookup  # noqa: F401  (registers the worlds)

KEY = jax.random.key(0)
REWARDS = json.loads((Path(__file__).parent / "reference/rewards.json").read_text())


def build(name, **values):
    kind = ENVIRONMENTS[name]
    return kind.build(kind.settings_type().build(values, "env"))


def recorded(world):
    """All of a RecSim world's steps as one batch: a function from a field's name to its column."""
    steps = [step for trace in world["traces"] for step in trace["steps"]]

    def column(name, within=None, shown=False):
        found = np.array([(step[within] if within else step)[name] for step in steps], float)
        return np.take_along_axis(found, np.array([step["slate"] for step in steps]), 1) if shown else found

    return column, column("clicked_position")[:, None] == np.arange(world["env_config"]["slate_size"])


def test_interest_evolution_repeats_the_recorded_steps(traces):
    env, (column, clicks) = build("recsim/interest-evolution"), recorded(traces["interest_evolution"])
    user = Viewer(column("user_interests", "before"), column("time_budget", "before"))
    shown = Documents(
        column("candidate_topics", shown=True).astype(int), column("candidate_qualities", shown=True)
    )
    assert_allclose(env.typical_values(), traces["interest_evolution"]["topic_quality_means"], atol=1e-6)
    assert_allclose(env.choice_chances(user, shown), column("choice_probs_null_last")[:, :-1], atol=1e-6)
    outcome = jax.jit(env.respond)(user, shown, clicks, column("interest_uniform_draw"))
    assert_allclose(outcome.user.interests, column("user_interests", "after"), atol=1e-6)
    assert_allclose(outcome.user.budget, column("time_budget", "after"), rtol=1e-6, atol=1e-7)
    assert_allclose(outcome.rewards.sum(1), column("reward"), rtol=1e-6)
    assert_allclose(outcome.left, column("terminated"))


def test_interest_exploration_repeats_the_recorded_steps(traces):
    env, (column, clicks) = build("recsim/interest-exploration"), recorded(traces["interest_exploration"])
    kinds = LEVELS * column("candidate_topics", shown=True).astype(int)
    user, shown = (
        column("topic_affinity", "before"),
        Documents(kinds, column("candidate_qualities", shown=True)),
    )
    assert_allclose(env.choice_chances(user, shown), column("choice_probs_null_last")[:, :-1], atol=1e-6)
    outcome = env.respond(user, shown, clicks, None)
    assert_allclose(outcome.user, column("topic_affinity", "after"))
    assert_allclose(outcome.rewards.sum(1), column("reward"))


def test_long_term_satisfaction_repeats_the_recorded_steps(traces):
    env, (column, clicks) = build("recsim/long-term-satisfaction"), recorded(traces["long_term_satisfaction"])
    user = Reader(column("net_positive_exposure", "before"), column("time_budget", "before"))
    shown = Documents(None, column("candidate_clickbait", shown=True))
    noise = np.stack([column("engagement_normal_draw"), column("innovation_normal_draw")])
    assert_allclose(env.choice_chances(user, shown), clicks)
    outcome = jax.jit(env.respond)(user, shown, clicks, noise)
    assert_allclose(outcome.user.exposure, column("net_positive_exposure", "after"), atol=1e-6)
    assert_allclose(outcome.rewards.sum(1), column("reward"), rtol=1e-5)
    assert_allclose(outcome.responses[:, 0, 1], column("observed_engagement"), rtol=1e-5)
    assert_allclose(outcome.left, column("terminated"))


@jax.jit
def sardine_step(env, users, slate, clicks):
    after = env.after(users, slate, clicks)
    return env.click_chances(users, slate), after, env.observe(Sessions(after, slate, clicks)).features


@pytest.mark.parametrize("number", range(9))
def test_sardine_repeats_the_recorded_steps(traces, number):
    trace = traces["sardine"][number]
    env = build(trace["id"].removesuffix("-v0"), **trace["kwargs"])
    users = jax.jit(new_users, static_argnums=2)(env.settings, KEY, 1)
    users = users._replace(embedding=np.float32([trace["reset"]["sampled_user_embedd"]]))
    for step in [trace["reset"], *trace["steps"]]:
        chances, users, seen = sardine_step(env, users, np.array([step["slate"]]), np.bool([step["clicks"]]))
        users, after = jax.device_get(users), step["after"]
        assert_allclose(chances[0], step["click_probs"], atol=1e-4)
        assert_allclose(users.embedding[0], after["user_embedd"], atol=1e-5)
        timers = np.divide(after["bored_timeout"], 5)
        assert_allclose(seen[0], [*after["cur_user_embedd"], *after["hist"], *timers], atol=1e-5)
        assert users.bored[0].tolist() == after["bored"] and users.clock[0] == after["t"]
        log = [divmod(entry, 10) for entry in users.log[0] if entry >= 10 * max(after["t"] - 5, 0)]
        assert log == list(zip(after["log_steps"], after["log_topics"], strict=True))
    assert_allclose(seen[0], trace["last_ideal_state_observation"], atol=1e-5)


def test_coat_repeats_the_recorded_steps(traces, real_data):
    env = build("coat", path=str(real_data / "coat"))
    step = jax.jit(env.step)
    for trace in traces["coat"]["traces"]:
        state = env.reset(KEY, 1)._replace(user=jnp.array([trace["user"]]))
        for item, reward, ended in zip(trace["items"], trace["rewards"], trace["terminated"], strict=True):
            state, seen = step(KEY, state, np.array([[item]]))
            assert (seen.reward[0], seen.left[0]) == (reward, ended), trace["note"]


def oracle_slates(env, key, state):
    return best_items(env.click_logits, state, env.catalogue.slate_size, env.banned(state))[0]


@jax.jit(static_argnums=(1, 2))
def rewards(env, policies, sessions):
    def play_one(which):
        return play(env, lambda *given: jax.lax.switch(which, policies, env, *given), KEY, sessions).reward

    return jax.lax.map(play_one, jnp.arange(len(policies)))


@pytest.mark.parametrize(
    "case", REWARDS, ids=lambda case: case["world"] + "-changed" * bool(case["settings"])
)
def test_reference_rewards_are_within_four_standard_errors(case, request):
    path = {"path": str(request.getfixturevalue("real_data") / "coat")} if case["world"] == "coat" else {}
    env = build(case["world"], **case["settings"] | path)
    policies = (random_slates, oracle_slates, planner_slates)[: len(case["rewards"])]
    sessions = 128 if len(env.catalogue.items) == 1000 else 1024
    for ours, (name, (mean, error)) in zip(
        rewards(env, policies, sessions), case["rewards"].items(), strict=True
    ):
        assert abs(ours.mean() - mean) <= 4 * np.hypot(error, ours.std() / sessions**0.5), name
