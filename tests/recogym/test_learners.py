import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import jaxrec
from examples.own_environment import BAIT, SLOW_BURNER, Bait
from jaxrec import Loop
from jaxrec.agents import Action, Transition
from jaxrec.agents.bandits.linucb import LinUcb
from jaxrec.agents.bandits.logistic import Logistic
from jaxrec.agents.bandits.neighbours import Neighbours
from jaxrec.agents.bandits.ucb import Ucb
from jaxrec.agents.baselines.fixed import LastViewed
from jaxrec.agents.q_learning.qrdqn import QrDqn
from jaxrec.core.errors import UserError
from jaxrec.envs.protocol import Catalogue, Observation
from jaxrec.envs.recogym import impressions, read_log
from jaxrec.features import fit_features
from jaxrec.features.signals import SIGNALS, Signals
from jaxrec.training.logged import Logged

KEY, ITEMS = jax.random.key(0), 6
CATALOGUE = Catalogue(
    np.random.default_rng(0).normal(size=(ITEMS, 3)).astype(np.float32),
    np.zeros((1, 1), np.float32),
    np.arange(ITEMS, dtype=np.float32),
    slate_size=1,
    history_length=4,
)
WORLD = {"env.num_products": 20, "env.K": 4, "env.number_of_flips": 5, "env.training_users": 50}


def observed(history):
    return Observation(np.zeros(len(history), np.int32), np.array(history, np.int32))


def shown(history, items, clicks):
    observation, clicks = observed(history), np.array(clicks, bool)[:, None]
    action = Action.plain(np.array(items, np.int32)[:, None])
    return Transition(observation, action, clicks, clicks.astype(np.float32), clicks[:, 0], observation)


def made_up(rows):
    """Users who mostly click what they last viewed."""
    random = np.random.default_rng(1)
    history, items = random.integers(ITEMS, size=(rows, 4)), random.integers(ITEMS, size=rows)
    history[::3, :2] = -1
    return shown(history, items, random.random(rows) < np.where(items == history[:, -1], 0.7, 0.2))


def test_ucb_follows_a_hand_trace():
    agent, catalogue, nobody = Ucb(alpha=1.0), CATALOGUE.replace(items=CATALOGUE.items[:3]), [[-1] * 4]
    state, pulled = agent.init(KEY, catalogue), []
    act, update = jax.jit(Ucb.act), jax.jit(Ucb.update)
    for _ in range(7):
        pulled.append(int(act(agent, KEY, state, catalogue, observed(nobody)).slate[0, 0]))
        batch = shown(nobody, pulled[-1:], [0])._replace(rewards=np.float32([[[1, 0.6, 0][pulled[-1]]]]))
        state, _ = update(agent, state, catalogue, batch)
    # Bounds at t = 3: 2.48, 2.08, 1.48. Then 2.18, 2.27, 1.67; 2.27, 1.87, 1.79; and 2.09, 1.94, 1.89.
    assert sorted(pulled[:3]) == [0, 1, 2]
    assert pulled[3:] == [0, 1, 0, 0]


def test_linucb_is_ridge_regression_with_an_exact_bound():
    agent, batch = LinUcb(alpha=0.0, ridge=2.0), made_up(200)
    state, update = agent.init(KEY, CATALOGUE), jax.jit(LinUcb.update)
    for rows in np.arange(200).reshape(-1, 4):
        state, _ = update(agent, state, CATALOGUE, jax.tree.map(lambda x, r=rows: np.asarray(x)[r], batch))
    x = np.asarray(jax.jit(LinUcb.contexts)(agent, state.linear, CATALOGUE, batch.observation))
    means, widths = np.zeros((2, 200, ITEMS))
    for item in range(ITEMS):
        own = batch.action.slate[:, 0] == item
        means[:, item] = Ridge(2.0, fit_intercept=False).fit(x[own], batch.rewards[own, 0]).predict(x)
        widths[:, item] = np.sqrt((x @ np.linalg.inv(x[own].T @ x[own] + 2 * np.eye(4)) * x).sum(1))
    scores = jax.jit(LinUcb.scores)(agent, state.linear, CATALOGUE, batch.observation)
    np.testing.assert_allclose(scores, means, atol=1e-5)
    for alpha in (0.0, 3.0):
        action = jax.jit(LinUcb.act)(agent.replace(alpha=alpha), KEY, state, CATALOGUE, batch.observation)
        np.testing.assert_array_equal(action.slate[:, 0], (means + alpha * widths).argmax(1))


def test_logistic_agrees_with_scikit_learn():
    agent, batch = Logistic(l2=0.01, tau=0.02), made_up(500)

    @jax.jit
    def fit(catalogue, batch):
        start = agent.init(KEY, catalogue)
        state = jax.lax.fori_loop(0, 1500, lambda _, state: agent.update(state, catalogue, batch)[0], start)
        signals = Signals.of(catalogue, batch.observation.history).for_slate(catalogue, batch.action.slate)
        return (
            agent.policy(state),
            signals[:, 0],
            agent.scores(agent.policy(state), catalogue, batch.observation),
        )

    weights, x, scores = jax.device_get(fit(CATALOGUE, batch))
    peer = LogisticRegression(alpha=0.01 * 500, tol=1e-8).fit(x, batch.clicks[:, 0])
    np.testing.assert_allclose(weights, peer.coef_[0], atol=0.01)
    assert SIGNALS[weights.argmax()] == "last"
    np.testing.assert_allclose(
        np.take_along_axis(scores, batch.action.slate, 1)[:, 0], x @ weights, atol=1e-5
    )


def test_last_viewed_goes_back_in_time_and_then_by_popularity():
    recommend = jax.jit(lambda seen: LastViewed().recommend((), CATALOGUE, seen, 4)[0])
    assert recommend(observed([[-1, 0, 2, 0], [-1] * 4])).tolist() == [[0, 2, 5, 4], [5, 4, 3, 2]]


def test_neighbours_learns_an_answer_for_each_last_item():
    agent, batch = Neighbours(prior=5.0), made_up(2000)
    partner = batch.observation.history[:, -1:] ^ 1
    batch = batch._replace(clicks=batch.action.slate == partner)

    @jax.jit
    def answers(catalogue, batch):
        state, _ = agent.update(agent.init(KEY, catalogue), catalogue, batch)
        return agent.recommend(agent.policy(state), catalogue, batch.observation, 1)[0]

    np.testing.assert_array_equal(answers(CATALOGUE, batch), partner)


@pytest.mark.parametrize("td", ["standard", "decomposed"])
def test_qr_dqn_finds_the_known_returns_of_a_delayed_reward(td):
    fast = {"sigma": 0.5, "tau": 0.02, "q_rate": 0.01, "v_rate": 0.01, "rate": 0.001, "anneal": 0.01}
    agent = QrDqn(td=td, huber=0.01, width=8, critic_widths=(32,), replay_size=256, **fast)

    @jax.jit
    def learn(loop):
        learner = loop.advance(loop.init(0), 0, 2000).learner
        net, start = loop.agent.network(learner.target, loop.env.catalogue), observed([[-1]])
        values = loop.agent.critic.item_values(net, net.encode(start), jnp.array([[BAIT, SLOW_BURNER]]))
        return values[0], loop.agent.scores(loop.agent.policy(learner), loop.env.catalogue, start)[0]

    quantiles, scores = learn(Loop(jaxrec.environment(Bait), agent))
    np.testing.assert_allclose(quantiles[:, 0], 0.5, atol=0.1)
    np.testing.assert_allclose(quantiles[:, 1], [0] * 2 + [0.9 * 2] * 6, atol=0.15)  # a quarter pay nothing
    assert scores.argmax() == SLOW_BURNER


@pytest.mark.parametrize("kind", [QrDqn, LinUcb])
def test_a_wide_feature_can_be_the_context(kind):
    agent, batch = kind(context="entirety"), made_up(40)
    with pytest.raises(UserError, match="not fitted"):
        jax.eval_shape(agent.init, KEY, CATALOGUE)
    feature = fit_features("entirety", made_up(200).observation.history, ITEMS)

    def learn(catalogue, anyone):
        state = agent.init(KEY, catalogue)
        action = agent.act(KEY, state, catalogue, batch.observation)
        state, _ = agent.update(state, catalogue, batch._replace(action=action))
        return agent.scores(agent.policy(state), catalogue, anyone)

    # `export` scores a batch of unknown size.
    (size,) = jax.export.symbolic_shape("size")
    anyone = Observation(*(jax.ShapeDtypeStruct(shape, jnp.int32) for shape in [(size,), (size, 4)]))
    assert jax.eval_shape(learn, CATALOGUE.replace(contexts={"entirety": feature}), anyone).shape == (
        size,
        ITEMS,
    )


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "uniform.csv"
    jaxrec.simulate("recogym", 30, path, settings=WORLD)
    return path


def test_a_pass_over_a_log_visits_every_row_once(log):
    rows = impressions(read_log(log))
    logged = Logged.of(jaxrec.environment("recogym", WORLD).read_log(log))
    batch = logged.transitions(KEY, jnp.int32(2**31 - 1), len(rows.action))
    np.testing.assert_allclose(batch.action.log_prob, np.log(1 / 20), rtol=1e-6)

    def table(history, item, click, left, after):
        return sorted(np.column_stack([history, item, click, left, after * ~left[:, None]]).tolist())

    assert table(
        batch.observation.history, batch.action.slate, batch.clicks, batch.left, batch.successor.history
    ) == table(rows.history, rows.action, rows.click, rows.left, np.roll(rows.history, -1, 0))


def test_a_run_keeps_its_log_and_its_context(log, tmp_path):
    settings = WORLD | {
        "run.log": shutil.copy(log, tmp_path),
        "agent.context": "svd-5",
        "run.eval_sessions": 16,
    }
    options = {"settings": settings, "seeds": 1, "progress": False}
    whole = jaxrec.train("recogym", "linucb", iterations=40, out=tmp_path / "whole", **options)
    jaxrec.train("recogym", "linucb", iterations=15, out=tmp_path / "part", **options)
    (tmp_path / log.name).unlink()
    resumed = jaxrec.train(
        resume=(tmp_path / "part").rename(tmp_path / "moved"), iterations=40, progress=False
    )

    jax.tree.map(np.testing.assert_array_equal, whole.policy().weights, resumed.policy().weights)
    assert whole.policy().weights.weights.shape == (20, 5 + 1)
    assert whole.policy().weights.weights.any()
    assert resumed.evaluate()["ctr"].tolist() == whole.results["ctr"].tolist()


@pytest.mark.parametrize(
    ("env", "agent", "settings", "cause"),
    [
        ("recogym", "dqn", WORLD, "agent.beta=false"),
        ("recogym", "hac", WORLD, "a log has none"),
        ("recogym", "ucb", WORLD | {"run.log": "missing.csv"}, "no file"),
        ("recogym", "linucb", WORLD | {"agent.context": "svd"}, "Unknown feature"),
        (Bait, "ucb", {}, "read_log"),
    ],
)
def test_what_a_log_cannot_serve_is_refused(log, tmp_path, env, agent, settings, cause):
    with pytest.raises(UserError, match=cause):
        jaxrec.train(env, agent, settings={"run.log": str(log)} | settings, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
