import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import minimize

from jaxrec.core.errors import UserError
from jaxrec.features import max_mean, min_max_loss

SAMPLES = arrays(float, 12, elements=st.floats(-100, 100))


@given(SAMPLES, SAMPLES, st.sampled_from([1, 2, 3, 12]), st.floats(0, 10))
def test_max_mean_is_a_sublinear_expectation(x, y, blocks, c):
    assert max_mean(x, 1) == pytest.approx(x.mean())
    assert max_mean(np.maximum(x, y), blocks) >= max_mean(x, blocks)
    assert max_mean(x + y, blocks) <= max_mean(x, blocks) + max_mean(y, blocks) + 1e-9
    assert max_mean(c * x, blocks) == pytest.approx(c * max_mean(x, blocks), abs=1e-9)
    assert max_mean(np.full(12, c), blocks) == pytest.approx(c)


def test_five_normal_blocks():
    samples = np.random.default_rng(0).normal(2, 3, size=(5 * 16, 20_000))
    assert max_mean(samples, 5).mean() == pytest.approx(2 + 1.163 * 3 / 4, abs=0.015)


def descend(design, targets, blocks):
    optimiser = optax.adam(optax.cosine_decay_schedule(0.1, 3000))

    def step(_, carry):
        weights, state = carry
        gradient = jax.grad(lambda w: min_max_loss(design @ w, targets, blocks))(weights)
        updates, state = optimiser.update(gradient, state)
        return weights + updates, state

    start = np.zeros(design.shape[1], np.float32)
    return jax.lax.fori_loop(0, 3000, step, (start, optimiser.init(start)))[0]


def test_a_constant_fits_the_midrange():
    assert descend(np.ones((6, 1)), np.repeat([0.0, 1, 10], 2), 3)[0] == pytest.approx(5, abs=0.01)


def test_a_linear_fit_equals_slsqp():
    random = np.random.default_rng(0)
    design = random.normal(size=(60, 2))
    targets = (design * np.repeat([[1, 0], [0, 2], [-1, 1]], 20, axis=0)).sum(1)

    def slack(x):
        return x[2] - np.square(design @ x[:2] - targets).reshape(3, 20).mean(1)

    best = minimize(lambda x: x[2], [0, 0, 10], method="SLSQP", constraints={"type": "ineq", "fun": slack})
    assert min_max_loss(design @ descend(design, targets, 3), targets, 3) == pytest.approx(best.fun, rel=1e-3)


def test_mistakes():
    with pytest.raises(UserError, match="equal blocks"):
        max_mean(np.zeros(7), 2)
    with pytest.raises(UserError, match="shape"):
        min_max_loss(np.zeros((4, 1)), np.zeros(4), 2)
