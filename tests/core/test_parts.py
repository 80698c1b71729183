"""Exploration, slate heads, memories and sums against plain references."""

import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxrec import UserError
from jaxrec.agents import (
    AGENTS,
    Action,
    CatalogueNoise,
    EpsilonGreedy,
    OneAtATime,
    Ranking,
    SampledSlates,
    TopK,
    Transition,
    Weights,
)
from jaxrec.losses import generalised_advantages
from jaxrec.networks import ItemTable
from jaxrec.ops import nearest
from jaxrec.ops.sums import Sum
from jaxrec.ops.topk import top_k
from jaxrec.replay import NStepReplay
from tests.core.worlds import catalogue, nobody

KEY, SCORES = jax.random.key(0), np.float32([0.3, 1.0, 5.0, -0.5, 0.9])
TOP_K = TopK()


def ranking(sessions, head=TOP_K, size=2):
    """Item 2 would be the best, but is banned."""
    banned = jnp.tile(jnp.array([2, -1]), (sessions, 1))
    return Ranking(None, jnp.tile(SCORES, (sessions, 1)), lambda vector, _: vector, banned, head, size)


def epsilon_greedy(slate):
    return 0.7 * (slate == (1, 4)) + 0.3 / 12


def plackett_luce(slate):
    weights = np.exp(SCORES / 0.5) * (np.arange(5) != 2)
    return weights[slate[0]] / weights.sum() * weights[slate[1]] / (weights.sum() - weights[slate[0]])


@pytest.mark.parametrize(
    ("exploration", "chance"), [(EpsilonGreedy(0.3), epsilon_greedy), (SampledSlates(0.5), plackett_luce)]
)
def test_exploration_draws_slates_with_the_probability_that_it_states(exploration, chance):
    action = jax.jit(lambda: exploration.act(KEY, ranking(6000)))()
    slates = list(map(tuple, action.slate.tolist()))
    np.testing.assert_allclose(np.exp(action.log_prob), list(map(chance, slates)), rtol=1e-4)
    counts, possible = collections.Counter(slates), list(itertools.permutations([0, 1, 3, 4], 2))
    assert set(counts) <= set(possible)
    expected = np.array([6000 * float(chance(slate)) for slate in possible])
    assert stats.chisquare([counts[slate] for slate in possible], expected, sum_check=False).pvalue > 0.01


def test_sampled_slates_have_a_finite_gradient_even_if_they_hold_every_allowed_item():
    def log_prob(vector):
        action = Action.plain(jnp.array([[0, 1, 3, 4]]))
        return SampledSlates(1.0).log_prob(ranking(1, size=4)._replace(vector=vector), action)[0]

    gradient = jax.jit(jax.grad(log_prob))(SCORES[None])[0]
    assert np.isfinite(gradient).all() and gradient[2] == 0 and gradient[0] > 0


def test_one_at_a_time_knows_what_it_has_picked():
    topics = jnp.array([0, 1, 2, 3, 1])

    def varied(_, listed, scores, picked):
        alike = topics[listed][:, :, None] == topics[listed][:, None]
        return scores - 10 * (alike & picked[:, None]).any(-1)

    slate, scores = jax.jit(lambda: OneAtATime(9, varied).choose(ranking(1, size=5)))()
    assert slate.tolist() == [[1, 0, 3, 4, 2]]  # 4 shares a topic with 1, and 2 is banned
    np.testing.assert_allclose(scores[0], [1.0, 0.3, -0.5, -9.1, -np.inf], rtol=1e-6)


SESSIONS, KEPT, STEPS, GAMMA = 2, 5, 3, 0.5


@jax.jit
def n_step_batch(rewards, ends, writes):
    """Each observation's user is its write and session. An end of 1 is leaving, and of 2 a step limit."""
    memory, items = NStepReplay(KEPT * SESSIONS, STEPS, GAMMA), catalogue(2)

    def fresh(write):
        before, after = (
            nobody(SESSIONS)._replace(user=10 * at + jnp.arange(SESSIONS)) for at in (write, write + 1)
        )
        action, reward = Action.plain(jnp.zeros((SESSIONS, 1), int)), rewards[write][:, None]
        return Transition(before, action, reward > 0, reward, ends[write] == 1, after, ends[write] == 2)

    stored = memory.init(items, fresh(0))
    stored = jax.lax.fori_loop(
        0, writes, lambda write, stored: memory.add(stored, items, fresh(write), write), stored
    )
    batch = memory.sample(KEY, stored, items, fresh(0), writes - 1, 64)
    return batch.observation.user, batch.reward, batch.discount(GAMMA), batch.successor.user


@given(st.integers(0, 999), st.integers(1, 12))
def test_n_step_replay_stops_at_a_sessions_end_and_at_the_newest_step(seed, writes):
    random = np.random.default_rng(seed)
    rewards, ends = random.random((12, SESSIONS), "f"), random.choice(3, (12, SESSIONS), p=[0.6, 0.2, 0.2])
    for user, *found in zip(*jax.device_get(n_step_batch(rewards, ends, writes)), strict=True):
        first, session = divmod(user, 10)
        assert writes - KEPT <= first < writes
        last = first
        while last - first + 1 < STEPS and last + 1 < writes and not ends[last, session]:
            last += 1
        total = sum(GAMMA ** (at - first) * rewards[at, session] for at in range(first, last + 1))
        discount = GAMMA ** (last - first + 1) * (ends[last, session] != 1)
        assert found == pytest.approx([total, discount, 10 * (last + 1) + session], rel=1e-5)


@given(st.integers(0, 999), st.floats(0, 1))
def test_gae_sums_the_later_errors_of_the_same_session(seed, decay):
    random = np.random.default_rng(seed)
    errors, ended = random.normal(size=(6, 2)).astype("f"), random.random((6, 2)) < 0.3
    expected = [
        sum(decay ** (later - t) * errors[later] * ~ended[t:later].any(0) for later in range(t, 6))
        for t in range(6)
    ]
    np.testing.assert_allclose(jax.jit(generalised_advantages)(errors, ended, decay), expected, atol=1e-5)


def test_ucb_keeps_an_exact_mean_over_a_long_run():
    agent, items, seen = AGENTS["ucb"](), catalogue(2), nobody(4)
    rewards = jnp.full((4, 1), 0.7)
    batch = Transition(seen, Action.plain(jnp.zeros((4, 1), int)), rewards > 0, rewards, seen.user < 0, seen)

    @jax.jit
    def run(so_far):
        start = agent.init(KEY, items).add(jnp.array([0]), 0.7 * so_far)
        start = start._replace(pulls=Sum.of(jnp.array([so_far, 0])))
        return jax.lax.fori_loop(0, 100_000, lambda _, state: agent.update(state, items, batch)[0], start)

    for so_far in (4e6, 4e9):  # past where float32 adds 0.7 exactly, and where int32 counts
        arms = run(so_far)
        assert agent.policy(arms)[0] == pytest.approx(0.7, rel=1e-6)
        assert float(arms.pulls.value[0]) + float(arms.pulls.error[0]) == so_far + 400_000


def test_nearest_finds_most_neighbours_without_comparing_all_pairs(monkeypatch):
    monkeypatch.setattr(nearest, "MOST_EXACT", 0)
    monkeypatch.setattr(nearest, "LEAF", 64)
    vectors = np.random.default_rng(0).normal(size=(1001, 8)).astype("f")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found = np.asarray(jax.jit(lambda: nearest.nearest(jnp.asarray(vectors), 6))())
    exact = np.argsort(-vectors @ vectors.T)[:, :6]
    assert (found[:, 0] == np.arange(1001)).all() and all(len(set(row)) == 6 for row in found)
    assert (found[:, :, None] == exact[:, None]).any(-1).mean() > 0.98


def test_a_slate_larger_than_the_catalogue_is_refused():
    with pytest.raises(UserError, match="slate of 6 cannot be filled from 5 items"):
        top_k(SCORES[None], 6)


def test_catalogue_noise_draws_slates_as_a_softmax_would():
    slates = jax.vmap(lambda key: CatalogueNoise(0.0, 0.5).act(key, ranking(1)).slate[0])(
        jax.random.split(KEY, 6000)
    )
    counts, possible = (
        collections.Counter(map(tuple, slates.tolist())),
        list(itertools.permutations([0, 1, 3, 4], 2)),
    )
    expected = np.array(list(map(plackett_luce, possible)), float)
    assert (
        stats.chisquare([counts[slate] for slate in possible], 6000 * expected / expected.sum()).pvalue > 0.01
    )


@given(st.lists(st.lists(st.integers(0, 5), min_size=4, max_size=4), min_size=1, max_size=4))
def test_moving_only_the_shown_rows_of_a_table_is_adagrad_on_all_of_it(slates):
    table, squares = np.arange(18, dtype=np.float32).reshape(6, 3), np.zeros((6, 1))
    state = Weights.start({"tower": ItemTable(jnp.array(table)), "head": jnp.ones(2)}, optax.sgd(1.0))
    for slate in slates:
        gradient = np.sin(table) * np.bincount(slate, minlength=6)[:, None].astype(np.float32)
        gradients = {"tower": ItemTable(jnp.array(gradient)), "head": jnp.ones(2)}
        state = state.step(gradients, optax.sgd(1.0), 0.5).step_rows(gradients, jnp.array(slate), 0.1)
        squares += (gradient**2).mean(1, keepdims=True)
        table = np.float32(table - 0.1 * gradient / np.sqrt(squares + 1e-8))
    np.testing.assert_allclose(state.averaged["tower"].value, table, atol=1e-5)
    np.testing.assert_allclose(state.averaged["head"], 2 - len(slates) - 0.5 ** len(slates))
