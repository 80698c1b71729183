import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from jaxrec.core.errors import UserError
from jaxrec.envs.recogym import RecoGymSettings, sampling
from jaxrec.envs.recogym.world import draw_world, flip_partners


@pytest.mark.parametrize("name", ["table2", "default"])
def test_world_and_probabilities_equal_recogyms(worlds, reference, name):
    env, real = worlds[name], np.load(reference / f"world_{name}.npz")
    for table, key in zip(env.world, ["Gamma", "mu_organic", "beta", "mu_bandit"], strict=True):
        np.testing.assert_array_equal(table, real[key].astype(np.float32))
    omega = real["omega"].astype(np.float32)
    np.testing.assert_allclose(jax.nn.softmax(env.world.view_logits(omega)), real["organic_probs"], atol=2e-5)
    np.testing.assert_allclose(env.chance(env.world.click_logits(omega)), real["click_probs"], rtol=1e-5)


@given(st.integers(2, 15), st.integers(1, 4), st.integers(0, 12), st.integers(0, 99))
def test_flips_equal_a_full_sort(items, dimensions, flips, seed):
    gamma = np.random.default_rng(seed).normal(size=(items, dimensions))
    products = gamma @ gamma.T * (1 - np.eye(items))
    expected, used, made = np.arange(items), set(), 0
    for entry in np.argsort(-products, axis=None):
        i, j = divmod(entry, items)
        if made < flips and not {i, j} & used:
            expected[i], expected[j], used, made = j, i, used | {i, j}, made + 1
    np.testing.assert_array_equal(flip_partners(gamma, flips), expected)


def test_normalize_beta():
    world = draw_world(RecoGymSettings(num_products=9, normalize_beta=True))
    np.testing.assert_allclose(np.linalg.norm(world.beta, axis=1), 1, rtol=1e-6)


def test_categorical_follows_the_softmax():
    random = np.random.default_rng(0)
    logits, draws = random.normal(size=37), 50_000
    items = jax.jit(sampling.categorical)(random.random((draws, 2)), np.tile(logits, (draws, 1)))
    assert stats.chisquare(np.bincount(items, minlength=37), draws * special.softmax(logits)).pvalue > 1e-3


def test_catalogue_is_standardised_and_knows_the_popular_items(worlds, logs):
    catalogue = worlds["table2"].catalogue
    assert catalogue.items.shape == (1000, 50)
    np.testing.assert_allclose(np.std(np.asarray(catalogue.items), axis=0), 1, atol=1e-3)
    views = np.bincount(logs["table2"]["v"].dropna(), minlength=1000)
    assert 0.7 < np.corrcoef(catalogue.popularity, views)[0, 1] < 1
    assert np.isfinite(worlds["default"].catalogue.items).all()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sigma_omega_init": 1}, "sigma_omega_initial"),
        ({"prob_organic_to_bandit": 0.995}, "sum to 1.005"),
        ({"prob_bandit_to_organic": 1}, "sum to 1.01"),
        ({"prob_leave_organic": 0}, "at least"),
        ({"time_generator": "poisson"}, "normal"),
        ({"with_ps_all": True}, "not supported"),
    ],
)
def test_bad_settings(values, message):
    with pytest.raises(UserError, match=message):
        RecoGymSettings.build(values, "env")


def test_prob_leave_bandit_warns():
    with pytest.warns(UserWarning, match="prob_leave_bandit has no effect"):
        RecoGymSettings.build({"prob_leave_bandit": 0.5}, "env")
