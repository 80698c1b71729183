import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec.envs.protocol import PADDING
from jaxrec.envs.recogym import regret, true_ctr

SESSIONS = 256


@functools.partial(jax.jit, static_argnames="steps")
def rollout(env, key, oracle=False, steps=800):
    """Each step's figures [steps, SESSIONS]."""

    def advance(state, keys):
        best = env.click_logits(state).argmax(-1)
        item = jnp.where(oracle, best, jax.random.randint(keys[0], best.shape, 0, env.settings.num_products))
        after, step = env.step(keys[1], state, item[:, None])
        seen, successor = env.observe(after).history, step.successor.history
        return after, {
            "chance": step.chances[:, 0],
            "click": step.clicks[:, 0],
            "left": step.left,
            "square_omega": jnp.square(state.omega).mean(-1),
            "regret": regret(env, state, item),
            "truth_error": true_ctr(env, state, item) - step.chances[:, 0],
            "opening_views": (seen != PADDING).sum(-1),
            "continues": step.left | (seen == successor).all(-1),
            "left_padded": (jnp.diff((seen != PADDING).astype(int)) >= 0).all(-1) & (seen[:, -1] != PADDING),
        }

    return jax.lax.scan(advance, env.reset(key, SESSIONS), jax.random.split(key, (steps, 2)))[1]


def assert_near(figure, expected, expected_error=0.0):
    """Sessions are independent, and the first 400 steps forget the start."""
    means = np.asarray(figure)[400:].mean(0)
    assert abs(means.mean() - expected) < 4 * np.hypot(means.std() / SESSIONS**0.5, expected_error)


@pytest.mark.parametrize("name", ["table2", "default"])
def test_steps_match_recogym(worlds, reference, name):
    real = json.loads((reference / "stats.json").read_text())[name]
    seen = jax.device_get(rollout(worlds[name], jax.random.key(0)))
    ctr = real["policies"]["uniform"]["expected_ctr"]
    assert_near(seen["chance"], *ctr.values())
    assert_near(seen["click"], *ctr.values())
    assert_near(seen["square_omega"], *real["uniform_log"]["mean_square_omega_at_bandit_events"].values())
    leaves_visit = 0.01 / 0.26
    assert_near(seen["left"], ctr["mean"] * leaves_visit + (1 - ctr["mean"]) * (0.01 + 0.05 * leaves_visit))
    assert seen["opening_views"][seen["left"]].mean() == pytest.approx(1 / 0.26, abs=0.3)
    assert all(seen[check].all() for check in ("continues", "left_padded"))
    np.testing.assert_allclose(seen["truth_error"], 0, atol=1e-7)
    if name == "table2":
        assert_near(seen["regret"], 0.0147, 5e-5)


def test_oracle_matches_recogym_and_has_no_regret(worlds, reference):
    real = json.loads((reference / "stats.json").read_text())["default"]["policies"]["oracle"]
    seen = rollout(worlds["default"], jax.random.key(1), True)
    assert_near(seen["chance"], *real["expected_ctr"].values())
    np.testing.assert_allclose(seen["regret"], 0, atol=1e-7)


def test_a_vmapped_run_ignores_its_neighbours(worlds):
    env = worlds["default"]

    def run(leaving):
        own = env.replace(settings=env.settings.replace(prob_leave_organic=leaving))
        state = own.reset(jax.random.key(0), 16)
        return own.step(jax.random.key(1), state, jnp.zeros((16, 1), int))[0].history

    together = jax.jit(jax.vmap(run))
    first, second = together(np.array([0.01, 0.75])), together(np.array([0.01, 0.001]))
    np.testing.assert_array_equal(first[0], second[0])
    assert (first[1] != second[1]).any()
