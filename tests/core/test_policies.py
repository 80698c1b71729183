"""The mathematics of slate choice, sampling and policy gradients, and their learners on known answers."""

import itertools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import jaxrec
from examples.own_environment import BAIT, SLOW_BURNER, Bait, BaitSettings
from jaxrec import Loop
from jaxrec.agents import AGENTS, Action
from jaxrec.envs import Environment, Step
from jaxrec.losses import clipped_surrogate, inclusion_chances, top_k_multiplier
from jaxrec.networks import ENCODERS
from jaxrec.ops.choice import OPTIMISERS
from jaxrec.ops.sampling import distinct, one_of, squashed_normal
from tests.core.worlds import catalogue, nobody

KEY = jax.random.key(0)
MODES = ["standard", "decomposed"]
CHOOSE = {name: jax.jit(optimiser, static_argnums=2) for name, optimiser in OPTIMISERS.items()}


def gain(weights, gains, slate):
    return sum(weights[i] * gains[i] for i in slate) / (1 + sum(weights[i] for i in slate))


@given(st.integers(0, 2**31), st.floats(-3, 3))
def test_the_exact_slate_is_the_best_of_all_and_greedy_adds_the_best_item(seed, level):
    random = np.random.default_rng(seed)
    weights, gains = np.exp(2 * random.normal(size=7)), level + random.normal(size=7)
    gains[0] = -np.inf
    exact, greedy = (CHOOSE[name](weights[None], gains[None], 3)[0].tolist() for name in ("exact", "greedy"))
    best = max(gain(weights, gains, slate) for slate in itertools.combinations(range(1, 7), 3))
    assert len(set(exact)) == 3 and gain(weights, gains, exact) == pytest.approx(best, abs=1e-5)
    for turn in range(3):
        left = set(range(1, 7)) - set(greedy[:turn])
        assert greedy[turn] == max(left, key=lambda item: gain(weights, gains, [*greedy[:turn], item]))


def test_distinct_draws_every_order_equally_often():
    drawn = np.asarray(jax.jit(distinct, static_argnums=(1, 2, 3))(KEY, 12_000, 5, 3))
    orders, counts = np.unique(drawn, axis=0, return_counts=True)
    assert orders.tolist() == list(map(list, itertools.permutations(range(5), 3)))
    assert stats.chisquare(counts).pvalue > 0.001


def test_the_squashed_normal_has_the_density_of_a_change_of_variables():
    mean, deviation = np.float32([[0.3, -1.0]] * 5), np.float32([[0.5, 0.2]])
    vector, log_prob = squashed_normal(KEY, mean, np.log(deviation))
    expected = stats.norm.logpdf(np.arctanh(vector), mean, deviation) - np.log1p(-(vector**2))
    assert_allclose(log_prob, expected.sum(1), rtol=1e-4, atol=1e-4)


def test_the_policy_losses_match_their_closed_forms():
    shares = jnp.array([1e-9, 0.01, 0.5, 0.9])
    assert_allclose(
        top_k_multiplier(shares, 4), jax.grad(lambda x: (1 - (1 - x) ** 4).sum())(shares), rtol=1e-5
    )
    assert_allclose(inclusion_chances(shares[:, None]), shares[:, None], rtol=1e-5)  # a slate of one
    assert_allclose(inclusion_chances(jnp.full(10, 0.001)), 10 / 1000, rtol=0.01)  # a uniform policy
    assert inclusion_chances(jnp.array([0.999, 1e-4]))[1] == pytest.approx(1e-4 / 0.001, rel=0.06)
    ratios, advantages = np.array([0.5, 1.1, 2.0, 0.5, 2.0]), np.array([1, 1, 1, -1, -1])
    assert_allclose(clipped_surrogate(np.log(ratios), advantages, 0.2), [-0.5, -1.1, -1.2, 0.8, 2], rtol=1e-6)


def test_the_gru_equals_flaxs_cell_and_skips_padding():
    encoder, profile = ENCODERS["gru"](3), np.zeros((1, 1), "f")
    items, present = np.random.default_rng(0).normal(size=(1, 5, 2)).astype("f"), np.arange(5)[None] >= 2
    params = jax.jit(encoder.init)(KEY, profile, items, present)["params"]
    ours, state = (np.split(np.asarray(x), 3, 1) for x in (params["Dense_0"]["kernel"], params["recurrent"]))
    cell = {f"i{gate}": {"kernel": x, "bias": np.zeros(3)} for gate, x in zip("rzn", ours, strict=True)}
    cell |= {f"h{gate}": {"kernel": x} for gate, x in zip("rzn", state, strict=True)}
    cell["hn"]["bias"], last = np.zeros(3), np.zeros((1, 3), "f")
    for place in range(2, 5):
        last, _ = nn.GRUCell(3).apply({"params": cell}, last, items[:, place])
    expected = stats.zscore(np.hstack([last, profile]) @ params["Dense_1"]["kernel"], axis=1)
    assert_allclose(jax.jit(encoder.apply)({"params": params}, profile, items, present), expected, atol=1e-3)


class Shelf(Environment):
    """One step, in which the user takes at most one of two items shown.

    Item 0 is nearly irresistible but pays little. The best slate is {1, 2}, worth 5 / 3. Any slate with
    item 0 is worth about 1, and the top K of weight × reward holds it.
    """

    WEIGHTS, PAYS = jnp.array([9.0, 1.0, 1.0, 1.0]), jnp.array([1.0, 3.0, 2.0, 0.0])

    def reset(self, key, sessions, held_out=False):
        return jnp.zeros(sessions)

    def observe(self, state):
        return nobody(len(state))

    def chances(self, slate):
        return self.WEIGHTS[slate] / (1 + self.WEIGHTS[slate].sum(1, keepdims=True))

    def step(self, key, state, slate):
        clicks = one_of(jax.random.uniform(key, state.shape), self.chances(slate))
        rewards, left = clicks * self.PAYS[slate], state == 0
        return state, Step(
            self.observe(state), clicks, rewards, self.chances(slate), left, ~left, rewards.sum(1)
        )


SHELF = Shelf(jaxrec.Settings(), catalogue(4, 2, clicks="single"))


@jax.jit
def learn(loop, iterations):
    """The weights after training, and the first greedy slate."""
    learner = loop.advance(loop.init(0), 0, iterations).learner
    start, size = loop.env.observe(loop.env.reset(KEY, 1)), loop.env.catalogue.slate_size
    return learner.averaged, loop.agent.recommend(
        loop.agent.policy(learner), loop.env.catalogue, start, size
    )[0][0]


def small(name, **values):
    critics = {} if name == "reinforce" else {"critic_widths": (32,)}
    return AGENTS[name](width=8, replay_size=1024, **critics | values)


def test_slateq_finds_the_best_slate_and_its_value_where_top_k_does_not():
    agent = small("slateq", td="decomposed", epsilon=0.5, rate=0.01, q_rate=0.01, v_rate=0.01, anneal=0.05)
    weights, slate = learn(Loop(SHELF, agent), 1000)
    assert slate.tolist() == [1, 2]

    @jax.jit
    def value_and_top_k(weights):
        net, hasty = agent.network(weights, SHELF.catalogue), agent.replace(slate_choice="top-k")
        value = agent.q(net, net.encode(nobody(1)), Action.plain(slate[None]))
        return value[0, 0], hasty.recommend(weights, SHELF.catalogue, nobody(1), 2)[0][0]

    value, top_k = value_and_top_k(weights)
    assert value == pytest.approx(5 / 3, abs=0.1) and sorted(top_k.tolist()) == [0, 1]


class TakenBait(Bait):
    """The slow burner is clicked, since SlateQ assumes that only what is taken changes the future."""

    def step(self, key, stayed, slate):
        stays, step = super().step(key, stayed, slate)
        return stays, step._replace(clicks=step.clicks | stays[:, None])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ppo", {"steps": 4, "updates": 2}),
        ("ppo", {"steps": 4, "updates": 2, "td": "decomposed", "head": "top-k"}),
        ("reinforce", {"steps": 4, "updates": 2}),
        ("slateq", {"epsilon": 0.5, "n_step": 2, "quantiles": 4, "q_rate": 0.005}),
        ("sac", {"q_rate": 0.005}),
        ("td3", {"q_rate": 0.005, "v_rate": 0.005, "sigma": 0.7, "td": "decomposed"}),
    ],
    ids=str,
)
def test_it_waits_for_a_delayed_reward_unless_gamma_is_zero(name, values):
    for gamma, best in [(0.9, SLOW_BURNER), (0.0, BAIT)]:
        agent = small(name, gamma=gamma, tau=0.05, **values)
        assert learn(Loop(TakenBait.create(BaitSettings()), agent), 600)[1][0] == best


def test_top_k_correction_keeps_the_second_best_item_likely():
    """Chen et al.'s simulation: without it nearly all probability goes to the best item."""

    class Independent(Shelf):
        def step(self, key, state, slate):
            rewards, left = jnp.array([10.0, 9.0, 1.0, 1.0])[slate], state == 0
            return state, Step(
                self.observe(state), rewards > 0, rewards, rewards, left, ~left, rewards.sum(1)
            )

    agent = small("reinforce", steps=1, rate=0.01)
    weights, slate = learn(Loop(Independent(**vars(SHELF)), agent), 300)
    shares = nn.softmax(jax.jit(agent.scores)(weights, SHELF.catalogue, nobody(1)))[0]
    assert sorted(slate.tolist()) == [0, 1] and shares[1] > 0.1 and shares[2:].sum() < 0.02


def test_sampled_picks_are_drawn_with_the_probability_that_they_report():
    agent, sessions = small("ppo", item_noise=0.0), 6000

    @jax.jit
    def act(key):
        state = agent.init(key, SHELF.catalogue)
        noisy = jax.tree.map(lambda x: x + 0.2 * jnp.sin(jnp.arange(x.size)).reshape(x.shape), state.params)
        return agent.act(
            key, state.replace(params=noisy), SHELF.catalogue, nobody(sessions), jnp.full((sessions, 1), 3)
        )

    action = act(KEY)
    slates, first, counts = np.unique(action.slate, axis=0, return_index=True, return_counts=True)
    chances = np.exp(np.asarray(action.log_prob, float)[first])
    assert slates.tolist() == list(map(list, itertools.permutations(range(3), 2)))
    assert chances.sum() == pytest.approx(1, abs=1e-5) and chances.std() > 0.01
    assert stats.chisquare(counts, sessions * chances / chances.sum()).pvalue > 0.001
