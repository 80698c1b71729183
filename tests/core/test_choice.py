"""The choice model, on logs whose true chances are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrec
from jaxrec.checks import check_environment
from jaxrec.data import DataSettings, load_dataset
from jaxrec.data.events import Events
from jaxrec.envs.slate import choice_fitting
from jaxrec.envs.slate.building import allows_repeats, wants_choice
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.envs.slate.vectors import item_vectors
from tests.core.worlds import GROUP, ITEMS, rated_log

KEY = jax.random.key(0)


def test_the_sample_holds_each_item_with_its_chance_and_none_twice(monkeypatch):
    monkeypatch.setattr(choice_fitting, "SAMPLED", 8)
    weights = 1 / np.arange(1.0, 41)
    chances = choice_fitting.inclusion(weights, 8)
    assert chances.sum() == pytest.approx(8) and chances.max() == 1
    np.testing.assert_allclose(chances[5:] / weights[5:], chances[-1] / weights[-1], rtol=1e-5)
    drawn = jax.vmap(choice_fitting.sample, (0, None))(jax.random.split(KEY, 20_000), jnp.asarray(chances))
    assert (np.diff(drawn) > 0).all()
    np.testing.assert_allclose(np.bincount(drawn.ravel()) / 20_000, chances, atol=0.015)


def test_it_finds_the_group_that_a_user_picks_from_and_its_chances_add_up(rated):
    choice, history = rated.tables.response.choice, np.full((ITEMS // GROUP, 50), -1)
    history[:, -5:] = np.arange(ITEMS).reshape(-1, GROUP)[:, :5]
    chances = np.exp(choice.log_chances(history))
    np.put_along_axis(chances, history[:, -5:], 0, 1)
    np.testing.assert_allclose(np.log(chances.sum(1)), 0, atol=np.log(1.5))  # the normaliser is an estimate
    by_group = chances.reshape(len(history), -1, GROUP).sum(-1) / chances.sum(1, keepdims=True)
    assert np.diag(by_group).min() > 0.6  # by chance it would be 1 / 6


def test_a_slates_logits_are_the_catalogues_and_join_choice_with_liking(rated):
    env = rated.env()
    observation, slate = env.observe(env.reset(KEY, 8)), jax.random.randint(KEY, (8, 6), 0, ITEMS)
    response = env.response
    logits = response.slate_logits(observation, slate)[..., 0]
    np.testing.assert_allclose(
        logits, np.take_along_axis(response.click_logits(observation), slate, 1), atol=1e-4
    )
    liking = jax.nn.sigmoid(response.replace(choice=None).slate_logits(observation, slate)[..., 0])
    chosen = np.exp(response.choice.log_chances(observation.history, slate) - response.choice.typical)
    np.testing.assert_allclose(np.exp(logits), liking * chosen, rtol=1e-4)


def test_only_with_choice_does_the_oracle_find_real_clicks(rated):
    real, plain = rated.report["real"], jaxrec.fit(rated_log(), settings={"model.choice": False})
    assert real["oracle"]["ndcg"] > 2 * max(real["popular"]["ndcg"], plain.report["real"]["oracle"]["ndcg"])
    assert plain.tables.response.choice is None and plain.report["auc"] == rated.report["auc"]


def test_what_a_user_clicked_before_the_session_is_banned(rated):
    env = jaxrec.environment(rated)
    check_environment(env)
    state = env.reset(KEY, 64, held_out=True)
    history = env.observe(state).history
    assert all(np.isin(own, banned).all() for own, banned in zip(history, env.banned(state), strict=True))
    assert env.step(KEY, state, history[:, -6:].clip(0))[1].chances[history[:, -6:] >= 0].max() == 0
    assert jaxrec.environment(rated, {"env.repeats": True}).remembered == 0


def test_a_log_of_clicks_alone_is_calibrated_and_held_out_rows_change_nothing(tmp_path):
    log = rated_log().drop(columns="rating")
    fitted = jaxrec.fit(log, tmp_path / "sim")
    assert fitted.report["auc"] > 0.8 and fitted.report["calibration_error"] < 0.05
    choice = jaxrec.Simulator.open(tmp_path / "sim").tables.response.choice
    jax.tree.map(np.testing.assert_array_equal, choice, fitted.tables.response.choice)

    held_out = log["time"] >= 20
    log.loc[held_out, "item"] = log["item"][held_out].to_numpy()[::-1]
    jax.tree.map(np.testing.assert_array_equal, choice, jaxrec.fit(log).tables.response.choice)


@pytest.mark.filterwarnings("ignore:agent.* has no effect")
def test_without_a_holdout_every_row_is_learned_and_no_real_figure_is_given(train, rated):
    simulator = jaxrec.fit(rated_log(), settings={"data.holdout": 0, "model.epochs": 3})
    assert len(simulator.tables.training_starts) == len(simulator.tables.histories.bounds)
    assert (simulator.events.held_out == simulator.events.end).all()
    assert "real" not in simulator.report and simulator.report["auc"] > 0.7
    run = train(env=simulator, agent="popularity", settings={"run.iterations": 40})
    assert run.results["reward"].notna().all() and "ndcg" not in run.results
    with pytest.warns(UserWarning, match="may have learned from the clicks"):
        assert "ndcg" not in run.evaluate(rated)


@pytest.mark.parametrize("rows", [20, 21])
def test_without_a_holdout_a_log_of_noise_gets_no_better_score_than_guessing(rows):
    items = np.argsort(np.random.default_rng(0).random((600, ITEMS)))[:, :rows]
    log = pd.DataFrame({"user": np.arange(items.size) // rows, "item": items.ravel()})
    auc = jaxrec.fit(log, settings={"data.holdout": 0}).report["auc"]
    assert auc is None if rows == 20 else auc < 0.53  # at 20, no slate has a new row


@pytest.mark.parametrize(
    ("column", "values", "settings", "choice"),
    [
        ("rating", [1, 3, 4, 5], {}, True),
        ("label", [0.5, 2, 4.5, 5], {}, True),
        ("rating", [0, 1], {}, True),
        ("click", [1], {}, True),
        ("click", [0, 1], {}, False),
        ("clicks", [0, 0, 2, 7], {}, False),
        ("label", [0.1, 0.7, 2.3, 4.1], {"rating_threshold": 2.0}, False),  # such as a share watched
    ],
)
def test_what_people_chose_is_told_from_what_they_were_shown(column, values, settings, choice):
    log = rated_log().drop(columns="rating")
    data = load_dataset(log.assign(**{column: np.resize(values, len(log))}), DataSettings(**settings))
    assert wants_choice(data, ModelSettings())[0] == choice
    assert wants_choice(data, ModelSettings.build({"choice": not choice}, "model"))[0] != choice


def test_repeats_follow_the_log_unless_the_catalogue_is_too_small():
    log = rated_log()
    assert not allows_repeats(load_dataset(log))[0]
    assert allows_repeats(load_dataset(pd.concat([log, log[::5].assign(time=log["time"][::5] + 0.5)])))[0]
    assert "cannot fill" in allows_repeats(load_dataset(log[log["item"] < 2 * GROUP]))[1]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.sampled_from([0, 0.2, 0.5]))
def test_each_users_last_rows_are_held_out(sizes, holdout):
    user = np.repeat(np.arange(len(sizes)), sizes)
    events = Events.of(user, user, user >= 0, holdout)
    assert (events.end - events.held_out).tolist() == [size * round(10 * holdout) // 10 for size in sizes]
    assert (events.start < events.validation).all() and (events.validation <= events.held_out).all()
    assert events.between(events.start, events.end).tolist() == list(range(len(user)))


def test_an_item_without_clicks_gets_its_vector_from_its_metadata():
    data = load_dataset(rated_log())
    events = data.events._replace(click=data.events.item != 0)
    group = np.arange(ITEMS) // GROUP

    def nearest_to_the_first(metadata):
        vectors = item_vectors(events, metadata)[:, 1:]
        return group[np.argsort(-vectors @ vectors[0])[:10]]

    assert (nearest_to_the_first(np.eye(ITEMS // GROUP)[group]) == 0).all()
    assert (nearest_to_the_first(np.zeros((ITEMS, 0))) == 0).mean() < 0.5
