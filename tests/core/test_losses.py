import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from jaxrec import losses

one = jnp.float32


@pytest.mark.parametrize("loss", [losses.vtd, losses.qtd, losses.action_td])
def test_bootstrapped_losses_and_their_gradients(loss):
    value, gradients = jax.value_and_grad(loss, (0, 3))(one(2), one(1), one(0.9), one(5))
    assert value == pytest.approx(3.5**2)
    assert gradients == pytest.approx((-7, 0))


def test_state_td_moves_v_alone():
    value, gradients = jax.value_and_grad(losses.state_td, (0, 1, 2))(one(1), one(4), one(0.5))
    assert value == pytest.approx(4.5)
    assert gradients == pytest.approx((-3, 0, 0))


def test_a_batch_is_refused_rather_than_broadcast():
    with pytest.raises(AssertionError):
        losses.vtd(jnp.ones(3), jnp.ones(3), jnp.ones(3), jnp.ones(3))


numbers = st.lists(st.floats(-5, 5, width=32), min_size=3, max_size=3)


@given(numbers, numbers, st.sampled_from([0, 0.3, 1, 20]))
def test_quantile_huber_equals_its_definition(estimate, target, threshold):
    def huber(x):
        return (
            abs(x)
            if threshold == 0
            else x * x / 2
            if abs(x) <= threshold
            else threshold * (abs(x) - threshold / 2)
        )

    expected = sum(
        np.mean([abs((i + 0.5) / 3 - (y < e)) * huber(y - e) for y in target]) for i, e in enumerate(estimate)
    )
    assert losses.quantile_huber(jnp.array(estimate), jnp.array(target), threshold) == pytest.approx(
        expected, abs=1e-4
    )


def minimiser(samples, count, threshold):
    loss = jax.jit(jax.value_and_grad(lambda x: losses.quantile_huber(x, samples, threshold)))
    return optimize.minimize(
        lambda x: tuple(np.asarray(y, float) for y in loss(x)), np.zeros(count), jac=True, tol=1e-9
    ).x


def test_threshold_zero_finds_quantiles():
    samples = stats.expon.ppf((np.arange(4000) + 0.5) / 4000)
    assert minimiser(samples, 4, 0) == pytest.approx(stats.expon.ppf([1 / 8, 3 / 8, 5 / 8, 7 / 8]), abs=0.01)


def test_a_large_threshold_finds_expectiles():
    p, tau = 0.02, np.array([1 / 8, 3 / 8, 5 / 8, 7 / 8])
    expected = tau * p / (tau * p + (1 - tau) * (1 - p))
    assert minimiser(np.arange(100) < 2.0, 4, 1) == pytest.approx(expected, abs=1e-3)


def test_cvar_averages_the_worst_share():
    assert losses.cvar_weights(4, 1.0) == pytest.approx([0.25] * 4)
    assert losses.cvar_weights(4, 0.375) == pytest.approx([2 / 3, 1 / 3, 0, 0])


@pytest.mark.parametrize("corrected", [True, False])
def test_decomposed_td_reaches_the_closed_form_and_beta_corrects_stale_data(corrected):
    random, gamma, size = np.random.default_rng(0), 0.8, 200_000
    moves, rewards = random.dirichlet(np.ones(3), (3, 2)), np.array([[0, 1], [0.2, 2], [1, -1.0]])
    current, stale = (
        np.array([[0.1, 0.9], [0.2, 0.8], [0.9, 0.1]]),
        np.array([[0.7, 0.3], [0.6, 0.4], [0.3, 0.7]]),
    )

    def exact(policy):
        v = np.linalg.solve(
            np.eye(3) - gamma * np.einsum("sa,sat->st", policy, moves), (policy * rewards).sum(1)
        )
        return v, rewards + gamma * moves @ v

    s = random.integers(3, size=size)
    a = (random.random(size) < stale[s, 1]).astype(int)
    after = (random.random((size, 1)) > moves[s, a].cumsum(1)).sum(1)
    reward = rewards[s, a] + random.normal(0, 0.3, size)
    beta = current[s, a] / stale[s, a] if corrected else np.ones(size)

    def loss(tables):
        v, q = tables
        fit_q = jax.vmap(losses.action_td)(q[s, a], reward, jnp.full(size, gamma), v[after])
        return (fit_q + jax.vmap(losses.state_td)(v[s], q[s, a], beta)).mean()

    def descend(_, tables):
        return jax.tree.map(lambda x, gradient: x - 1.5 * gradient, tables, jax.grad(loss)(tables))

    learned = jax.lax.fori_loop(0, 200, descend, (jnp.zeros(3), jnp.zeros((3, 2))))
    for table, expected in zip(learned, exact(current if corrected else stale), strict=True):
        np.testing.assert_allclose(table, expected, atol=0.05)
    assert np.abs(exact(current)[0] - exact(stale)[0]).min() > 1
