import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxrec
from jaxrec.checks import check_environment
from jaxrec.data import load_dataset
from jaxrec.envs.slate.env import SlateEnv, SlateSettings
from jaxrec.envs.slate.histories import Histories
from jaxrec.evaluation import references
from jaxrec.evaluation.references import play_references, reference_figures
from jaxrec.evaluation.sessions import figures, play
from jaxrec.ops.arrays import append_clicks
from jaxrec.ops.topk import best_items

KEY = jax.random.key(0)
step = jax.jit(SlateEnv.step)


@given(st.lists(st.booleans(), min_size=4, max_size=4), st.sampled_from([2, 9]))
def test_clicks_are_appended_in_order(clicks, length):
    history, slate = list(range(length)), [30, 0, 32, 33]
    expected = (history + [item for item, click in zip(slate, clicks, strict=True) if click])[-length:]
    assert (
        append_clicks(jnp.array([history]), jnp.array([slate]), jnp.array([clicks]))[0].tolist() == expected
    )


def test_a_rows_history_is_its_users_earlier_clicks():
    data = load_dataset("demo")
    rows = np.arange(0, len(data.user), 97)
    for row, history in zip(rows, np.asarray(Histories.of(data).observe(rows, 10).history), strict=True):
        earlier = (data.user == data.user[row]) & (np.arange(len(data.user)) < row)
        assert (
            history.tolist() == ([-1] * 10 + data.slate[earlier][data.labels[earlier, :, 0]].tolist())[-10:]
        )


@pytest.mark.parametrize(
    "settings", [{"repeats": True}, {"clicks": "saturated", "repeats": False, "boredom": 1}]
)
def test_contract(settings):
    check_environment(jaxrec.environment("demo", {"env": settings}))


def test_steps_follow_the_papers_rules():
    env, temper, clicks, expected = jaxrec.environment(), np.full(64, 200), 0, 0  # temper in exact tenths
    state = env.reset(KEY, 64)
    for number in range(40):
        before = env.observe(state)
        state, seen = step(
            env, jax.random.fold_in(KEY, number), state, jax.lax.top_k(env.click_logits(state), 6)[1]
        )
        np.testing.assert_allclose(seen.rewards, np.where(seen.clicks, 1, -0.2))
        temper = temper - 10 - 12 * np.sum(~np.asarray(seen.clicks), 1)
        np.testing.assert_array_equal(seen.left, temper < 10)
        np.testing.assert_array_equal(seen.successor.user, before.user)  # not the user who takes over
        temper, clicks, expected = (
            np.where(seen.left, 200, temper),
            clicks + seen.clicks.sum(),
            expected + seen.chances.sum(),
        )
        assert not seen.timed_out.any()
    assert clicks / expected == pytest.approx(1, abs=0.01)


def test_a_step_limit_is_not_leaving():
    env = jaxrec.environment("demo", {"env.max_depth": 1})
    _, seen = env.step(KEY, env.reset(KEY, 4), jnp.tile(jnp.arange(6), (4, 1)))
    assert seen.timed_out.all() and not seen.left.any()


def test_saturated_clicks_clip_the_calibrated_logit():
    env, slate = (
        jaxrec.environment("demo", {"env.clicks": "saturated", "env.repeats": True}),
        jnp.tile(jnp.arange(6), (64, 1)),
    )
    state = env.reset(KEY, 64)
    expected = np.clip(jaxrec.environment().click_logits(state)[:, :6], 0, 1)
    np.testing.assert_allclose(step(env, KEY, state, slate)[1].chances, expected, atol=1e-5)


def test_without_repeats_nothing_is_shown_or_clicked_twice():
    env, slate = jaxrec.environment("demo", {"env.repeats": False}), jnp.tile(jnp.arange(6), (4, 1))
    state, _ = step(env, KEY, env.reset(KEY, 4), slate)
    assert step(env, KEY, state, slate)[1].chances.max() == 0
    assert play_references(env, KEY, 64).repeats.sum() == 0


def test_planning_pays_only_with_boredom():
    @jax.jit
    def outcomes(env, variety):
        def choose(_, state):
            history, items = state.observation.history, env.catalogue.items
            likeness = (items[history] * (history >= 0)[..., None]).mean(1) @ items.T / items.shape[1]
            return best_items(lambda scores: scores, env.click_logits(state) - variety * likeness, 6)[0]

        return play(env, choose, KEY, 512)

    def gain(boredom):
        env = jaxrec.environment("demo", {"env.boredom": boredom, "env.repeats": True})
        return figures(outcomes(env, 6.0))["reward"] / figures(outcomes(env, 0.0))["reward"]

    assert gain(0) < 1 < 1.1 < gain(1)


def test_references_are_in_order_and_sessions_are_whole(demo):
    found = reference_figures(demo.env(), KEY, 300)
    assert found["random"] < found["popular"] <= found["constant"] < found["oracle"] - 2
    outcomes = play_references(demo.env(), KEY, 300)
    spent = 7 * outcomes.depth - 6 * outcomes.reward  # the temper that a session used up
    assert spent.min() > 19 and spent.max() < 19 + 8.21


def test_evaluation_never_starts_where_training_does(demo):
    assert not set(demo.tables.training_starts.tolist()) & set(demo.tables.held_out_starts.tolist())


def test_the_demo_fit_beats_the_baseline_and_is_calibrated(demo):
    assert demo.report["auc"] > demo.report["baseline_auc"] + 0.1
    assert demo.report["calibration_error"] < 0.04


def test_behaviours_get_heads_and_weights_and_held_out_labels_change_nothing(tmp_path):
    random, size = np.random.default_rng(0), 40 * 30
    log = pd.DataFrame(
        {"user": np.arange(size) // 30, "item": np.arange(size) % 30, "time": np.arange(size) % 30}
    )
    log["item"] = random.permuted(log["item"].to_numpy().reshape(40, 30), axis=1).ravel()
    log["click"], log["like"] = random.random(size) < 0.6, log["item"] < 5
    options = {
        "columns": {"label": "click+like"},
        "settings": {"model": {"epochs": 2, "encoder": "sasrec", "history": 5, "width": 8}},
    }
    fitted = jaxrec.fit(log, tmp_path / "sim", **options)
    assert fitted.report["behaviours"]["like"]["auc"] > 0.95

    env = jaxrec.environment(tmp_path / "sim", {"env.weights": [0, 1], "env.miss": 0})
    slate = jnp.tile(
        jnp.array([fitted.ids.items.index(str(item)) for item in (0, 1, 2, 10, 11, 12)]), (200, 1)
    )
    rewards = step(env, KEY, env.reset(KEY, 200), slate)[1].rewards
    assert rewards[:, :3].mean() > 0.6 and rewards[:, 3:].mean() < 0.1

    refitted = jaxrec.fit(log.assign(click=log["click"] ^ (log["time"] >= 24)), **options)
    for part in ("response", "catalogue"):
        jax.tree.map(
            np.testing.assert_array_equal, getattr(fitted.tables, part), getattr(refitted.tables, part)
        )


def test_kuairand_fit(real_data):
    report = jaxrec.fit(real_data / "KuaiRand-Pure.tar.gz").report
    assert report["auc"] >= report["baseline_auc"]


def test_random_slates_are_uniform_also_where_only_a_sample_is_scored(demo, monkeypatch):
    monkeypatch.setattr(references, "MOST_DRAWS", 32)
    env, key = demo.env(SlateSettings(repeats=False)), jax.random.key(0)
    state = env.reset(key, 4000)
    state = state._replace(shown=state.shown.at[:, :100].set(np.arange(100)))
    slates = jax.jit(references.reference_slates)(env, np.zeros((2, 400), "f"), 0, key, state)
    counts = np.bincount(slates.ravel(), minlength=400)
    assert (np.diff(np.sort(slates)) > 0).all() and not counts[:100].any()
    assert stats.chisquare(counts[100:]).pvalue > 0.01
