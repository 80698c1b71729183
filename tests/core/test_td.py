"""Each term of TD learning does what its setting says."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrec import Loop, UserError
from jaxrec.agents import AGENTS, Action, DeepAgent, Networks, SampledSlates, TDAgent, Transition, click_loss
from jaxrec.envs import Catalogue, Observation
from jaxrec.networks import MLP
from tests.core.worlds import Treadmill, TreadmillSettings, nobody

KEY, ITEMS, ROWS = jax.random.key(0), 12, 32
RANDOM = np.random.default_rng(0)
CATALOGUE = Catalogue(
    RANDOM.normal(size=(ITEMS, 3)).astype("f"), np.zeros((1, 1), "f"), np.ones(ITEMS, "f"), 2, 3
)
BEFORE, AFTER = (
    Observation(np.zeros(ROWS, "i"), RANDOM.integers(ITEMS, size=(ROWS, 3), dtype="i")) for _ in "12"
)
CLICKS = RANDOM.random((ROWS, 2)) < 0.5
ACTION = Action(
    RANDOM.integers(ITEMS, size=(ROWS, 2), dtype="i"),
    RANDOM.normal(size=(ROWS, 3)).astype("f"),
    np.zeros(ROWS, "f"),
)
BATCH = Transition(BEFORE, ACTION, CLICKS, CLICKS.astype("f"), np.zeros(ROWS, bool), AFTER)


def learner(name, **values):
    return AGENTS[name](width=4, critic_widths=(8,), replay_size=256, **values)


def random_weights(agent, seed):
    """Large ones, so that two sets disagree about the best items."""
    random = np.random.default_rng(seed)
    like = jax.eval_shape(agent.init, KEY, CATALOGUE).params
    return jax.tree.map(lambda x: random.normal(size=x.shape).astype("f"), like)


@jax.jit
def losses_and_gradients(agent, params, target):
    def total(online):
        nets = Networks(*(agent.network(weights, CATALOGUE) for weights in (online, params, target)))
        metrics = agent.losses(nets, BATCH)
        return sum(metrics.values()), dict(metrics)

    gradients, metrics = jax.grad(total, has_aux=True)(params)
    return metrics, gradients


def flat(tree):
    return np.concatenate([np.ravel(x) for x in jax.tree.leaves(tree)])


@pytest.mark.parametrize("td", ["standard", "decomposed"])
def test_values_bootstrap_through_a_step_limit_but_not_past_leaving(td):
    @jax.jit
    def value(loop):
        weights = loop.advance(loop.init(0), 0, 600).learner.target
        net = loop.agent.network(weights, loop.env.catalogue)
        return loop.agent.q(net, net.encode(nobody(1)), Action.plain(jnp.zeros((1, 1), int)))

    agent = learner("dqn", td=td, gamma=0.5, sigma=1.0, tau=0.1, q_rate=0.01, v_rate=0.01, beta=False)
    for leaves, expected in [(0.0, 1 / (1 - 0.5)), (1.0, 1)]:
        env = Treadmill.create(TreadmillSettings(leaves=leaves))
        assert value(Loop(env, agent, 8, 16)).item() == pytest.approx(expected, abs=0.05)


def test_shaping_scales_the_gradient_that_reaches_the_encoder_and_no_other():
    agent = learner("dqn", td="standard", credit=0.0)
    weights = random_weights(agent, 1), random_weights(agent, 2)
    none, some, whole = (
        losses_and_gradients(agent.replace(shaping=x), *weights)[1] for x in (0.0, 0.25, 1.0)
    )
    assert not flat(none["encoder"]).any() and flat(whole["encoder"]).any()
    np.testing.assert_allclose(flat(some["encoder"]), 0.25 * flat(whole["encoder"]), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(flat(none["q"]), flat(whole["q"]), rtol=1e-5)


@jax.jit
def item_values(agent, encoder_weights, head_weights, observation):
    """[B, N] from the weights themselves."""
    state = agent.network(encoder_weights, CATALOGUE).encode(observation)
    vector, intercept = agent.network(head_weights, CATALOGUE).q(state)
    return vector[:, 0] @ CATALOGUE.items.T + intercept + head_weights["q"]["item_bias"].value


def test_double_q_chooses_with_the_online_network_and_values_with_the_target():
    agent = learner("dqn", td="standard", credit=0.0)
    online, target = random_weights(agent, 1), random_weights(agent, 2)
    q = np.take_along_axis(item_values(agent, online, online, BEFORE), ACTION.slate, 1).mean(1)

    def loss(encoder, head):
        best = np.argsort(-item_values(agent, encoder, head, AFTER))[:, :2]
        next_q = np.take_along_axis(item_values(agent, target, target, AFTER), best, 1).mean(1)
        return pytest.approx(np.mean((CLICKS.mean(1) + agent.gamma * next_q - q) ** 2), rel=1e-4)

    found = float(losses_and_gradients(agent, online, target)[0]["loss_qtd"])
    assert found == loss(online, online)
    assert found != loss(target, online) and found != loss(target, target)


def test_credit_pulls_the_items_of_a_slate_apart_by_their_rewards():
    agent = learner("dqn", td="standard")
    online, target = random_weights(agent, 1), random_weights(agent, 2)
    errors = np.take_along_axis(item_values(agent, online, online, BEFORE), ACTION.slate, 1) - CLICKS
    (_, without), (metrics, gradients) = (
        losses_and_gradients(agent.replace(credit=x), online, target) for x in (0.0, 3.0)
    )
    assert metrics["loss_credit"] == pytest.approx(3 * errors.var(1).mean(), rel=1e-4)

    expected = np.zeros(ITEMS)
    np.add.at(expected, ACTION.slate, 3 * (errors - errors.mean(1, keepdims=True)) / ROWS)
    added = gradients["q"]["item_bias"].value - without["q"]["item_bias"].value
    np.testing.assert_allclose(added, expected, rtol=1e-3, atol=1e-3)


def test_guidance_moves_the_actor_up_the_critic():
    agent = learner("hac", supervision=0.0, alignment=0.0, guidance=2.0)
    weights = random_weights(agent, 1)

    @jax.jit
    def value(params):
        net = agent.network(params, CATALOGUE)
        state = net.encode(BEFORE)
        return agent.critic(net, state, net.actor(state).vector).mean()

    metrics, gradients = losses_and_gradients(agent, weights, weights)
    assert metrics["loss_actor"] == pytest.approx(-2 * float(value(weights)), rel=1e-4)
    moved = jax.tree.map(
        lambda x, gradient: x - 1e-3 * np.asarray(gradient), weights["actor"], gradients["actor"]
    )
    assert value(weights | {"actor": moved}) > value(weights)
    assert not flat(losses_and_gradients(agent.replace(guidance=0.0), weights, weights)[1]["actor"]).any()


def with_losses(entries):
    class Own(DeepAgent):
        def losses(self, nets, batch):
            preference = nets.online.actor(nets.online.encode(batch.observation))
            return entries(click_loss(nets.online, preference, batch), preference.vector.mean())

    agent = Own(width=2)
    return lambda: agent.update(agent.init(KEY, CATALOGUE), CATALOGUE, BATCH)[0].params


def test_a_loss_is_minimised_whatever_its_name_and_a_stopped_figure_is_not():
    def program(entries):
        return jax.jit(with_losses(entries)).lower().as_text()

    usual = program(lambda loss, _: {"loss_clicks": loss})
    assert program(lambda loss, _: {"clicks": loss}) == usual
    assert program(lambda loss, size: {"loss_clicks": loss, "size": jax.lax.stop_gradient(size)}) == usual


def test_a_figure_that_would_be_minimised_by_mistake_is_refused():
    with pytest.raises(UserError, match=r"size has a gradient.*stop_gradient"):
        jax.eval_shape(with_losses(lambda loss, size: {"loss_clicks": loss, "size": size}))

    class Forgetful(TDAgent):
        def own_losses(self, nets, replayed):
            return {"val_loss": replayed.preference.vector.mean()}

    state = jax.eval_shape(Forgetful().init, KEY, CATALOGUE)
    with pytest.raises(UserError, match="val_loss has a gradient"):
        jax.eval_shape(Forgetful().update, state, CATALOGUE, BATCH)


@pytest.mark.parametrize("name", ["dqn", "hac", "ddpg"])
def test_standard_td_bootstraps_on_a_learners_own_q_and_greedy_q(name):
    class OwnQ(AGENTS[name]):
        def q(self, net, state, action):
            return jnp.full((ROWS, 1), 2.0)

    class OwnBoth(OwnQ):
        def greedy_q(self, nets, state):
            return jnp.full((ROWS, 1), 6.0)

    plain = learner(name, td="standard", gamma=0.5)
    weights = random_weights(plain, 1)
    for kind, next_q in [(OwnQ, 2), (OwnBoth, 6)]:
        agent = kind(**vars(plain))
        loss = jax.jit(
            lambda w, a=agent: a.losses(Networks(*[a.network(w, CATALOGUE)] * 3), BATCH)["loss_qtd"]
        )
        assert float(loss(weights)) == pytest.approx(
            np.mean((CLICKS.mean(1) + 0.5 * next_q - 2) ** 2), rel=1e-5
        )


@pytest.mark.parametrize("candidates", [None, np.tile(np.arange(2, 10, dtype="i"), (ROWS, 1))])
def test_unchanged_weights_give_an_action_the_probability_that_it_had_under_bans(candidates):
    class Sampler(AGENTS["supervised"]):
        def exploration(self):
            return SampledSlates(1.0)

    agent, seen = Sampler(width=4), BEFORE._replace(candidates=candidates)

    @jax.jit
    def then_and_now(catalogue):
        state, banned = (
            agent.init(KEY, catalogue),
            catalogue.all_bans(seen, jnp.tile(jnp.arange(5), (ROWS, 1))),
        )
        action, net = agent.act(KEY, state, catalogue, seen, banned), agent.network(state.params, catalogue)
        return action, agent.log_prob(net, net.encode(seen), BATCH._replace(observation=seen, action=action))

    action, now = then_and_now(CATALOGUE)
    assert action.slate.min() >= 5 and action.banned.shape[1] < ITEMS
    np.testing.assert_allclose(now, action.log_prob, rtol=1e-5)


def test_a_setting_that_hides_a_method_is_refused():
    with pytest.raises(UserError, match="hides the method `exploration`"):

        class Own(DeepAgent):
            exploration: float = 0.1


def test_a_snapshot_keeps_what_the_policy_reads_whatever_the_heads_are_called():
    class Renamed(DeepAgent):
        def heads(self, catalogue):
            head = super().heads(catalogue)["actor"]
            return {"q": head, "helper": head.clone()}

        def ranker(self, net):
            return net.q

        def preference(self, net, state):
            return net.q(state)

        def losses(self, nets, batch):
            return {"loss": nets.online.helper(nets.online.encode(batch.observation)).vector.mean()}

    class Offset(DeepAgent):
        def heads(self, catalogue):
            return super().heads(catalogue) | {"offset": MLP([], 1)}

        def preference(self, net, state):
            return net.actor(state)._replace(intercept=net.offset(state)[:, 0])

        def losses(self, nets, batch):
            return {"loss": self.preference(nets.online, nets.online.encode(batch.observation))[1].mean()}

    def kept(agent):
        state = jax.eval_shape(agent.init, KEY, CATALOGUE)
        return set(agent.policy(state)), set(state.params)

    assert kept(Renamed()) == ({"encoder", "q"}, {"encoder", "q", "helper"})
    assert kept(Offset())[0] == {"encoder", "actor", "offset"}  # it changes no ranking, but it is called
    assert kept(learner("hac", tower="learned"))[0] == {"tower", "encoder", "actor"}
    assert kept(learner("dqn"))[0] == {"encoder", "q"}


def test_each_group_of_weights_moves_at_its_own_rate():
    agent = learner("hac", rate=1.0, item_rate=2.0, v_rate=3.0, q_rate=4.0)
    ones = jax.tree.map(np.ones_like, random_weights(agent, 0))
    steps = jax.jit(lambda: agent.optimiser().update(ones, agent.optimiser().init(ones))[0])()
    for weights, rate in [
        (steps["encoder"], 1),
        (steps["actor"]["item_bias"], 2),
        (steps["v"], 3),
        (steps["q"], 4),
    ]:
        np.testing.assert_allclose(flat(weights), -rate, rtol=1e-4)  # Adam's first step is its rate
