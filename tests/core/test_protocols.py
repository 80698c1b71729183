"""What a world and a learner can tell each other, and how their programs are traced."""

import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params

import jaxrec
from examples.own_environment import Bait, BaitSettings
from jaxrec import Loop, Policy, Settings, UserError
from jaxrec.agents import AGENTS, Action, Agent, Transition
from jaxrec.checks import check_environment
from jaxrec.envs import Catalogue, Wrapper
from jaxrec.envs.recogym import RecoGym, RecoGymSettings
from jaxrec.evaluation.references import play_references
from jaxrec.evaluation.sessions import figures, play_policy
from jaxrec.training.logged import Logged
from tests.core.worlds import Hint, nobody

KEY = jax.random.key(0)
BUILT_IN = {name: kind for name, kind in AGENTS.items() if kind.__module__.startswith("jaxrec.")}


@jax.jit
def reward_after_training(loop):
    policy = loop.agent.policy(loop.advance(loop.init(0), 0, 400).learner)
    return play_policy(loop.env, loop.agent, policy, KEY, 64)


def test_a_learner_uses_revealed_features_and_candidates_and_earns_the_steps_own_reward():
    env = Hint.create(Settings())
    check_environment(env)
    agent = AGENTS["dqn"](td="standard", width=8, replay_size=512, sigma=1.0, tau=0.1, rate=0.01, q_rate=0.01)
    assert figures(reward_after_training(Loop(env, agent)))["reward"] == 30
    with pytest.raises(UserError, match="reveals"):
        Policy(agent, agent.policy(jax.jit(agent.init)(KEY, env.catalogue)), env.catalogue).recommend()
    blind = AGENTS["ucb"]()
    assert len(Policy(blind, blind.policy(blind.init(KEY, env.catalogue)), env.catalogue).recommend()) == 1


def test_a_learner_that_knows_only_bans_keeps_to_the_candidates():
    loop = Loop(Hint.create(Settings()), AGENTS["random"](), 64)
    state = loop.init(0)
    _, batch, _ = loop.interact(KEY, state.learner, state.sessions)
    assert (batch.action.slate == batch.observation.candidates).any(1).all()


def test_a_wrapper_can_narrow_the_candidates_and_recommending_keeps_to_them():
    class OnlyLast(Wrapper):
        def observe(self, state):
            return self.inner.observe(state)._replace(candidates=jnp.full((len(state), 1), 3))

    env, agent = OnlyLast.around(jaxrec.environment(Bait)), AGENTS["popularity"]()
    state = env.reset(KEY, 1)
    assert set(env.banned(state)[0].tolist()) == {0, 1, 2, -1}
    policy = Policy(agent, agent.policy(agent.init(KEY, env.catalogue)), env.catalogue)
    assert policy.choose(env.observe(state))[0].tolist() == [[3]]


def test_a_log_never_takes_the_next_user_as_the_successor_of_a_step_limit():
    no, ones = np.zeros(2, bool), np.ones((2, 1), "i")
    with pytest.raises(UserError, match="must give `successor`"):
        Logged.of(Transition(nobody(2), Action.plain(ones), ones > 0, ones, no, None, timed_out=~no))


def test_an_undeclared_part_of_an_observation_is_named():
    env = Hint.create(Settings())
    with pytest.raises(AssertionError, match="feature_count"):
        check_environment(env.replace(catalogue=env.catalogue.replace(feature_count=0)))


class Counter(Agent):
    """Counts a session's steps, and shows the wanted item only in the last."""

    def init(self, key, catalogue):
        return ()

    def initial_carry(self, catalogue, sessions):
        return jnp.zeros(sessions)

    def remember(self, policy, catalogue, step):
        return step.observation.carry + 1

    def scores(self, policy, catalogue, observation):
        return observation.features * (observation.carry[:, None] - 1.5)

    def act(self, key, state, catalogue, observation, banned=None):
        return Action.plain(self.recommend(state, catalogue, observation, 1, banned)[0])

    def update(self, state, catalogue, batch):
        seen = {"before": batch.observation.carry.mean(), "after": batch.successor.carry.mean()}
        return state, seen | {"drawn": jax.random.uniform(batch.key)}


def test_a_carry_lasts_a_session_in_training_and_evaluation_and_each_update_has_its_own_key():
    loop = Loop(Hint.create(Settings()), Counter(), 4)
    _, metrics = jax.lax.scan(loop.iterate, loop.init(0), jnp.arange(6))
    assert metrics["before"].tolist() == [0, 1, 2] * 2 and metrics["after"].tolist() == [1, 2, 3] * 2
    assert metrics["train_reward"].tolist() == [0, 0, 40] * 2
    assert len(set(metrics["drawn"].tolist())) == 6
    assert figures(reward_after_training(loop))["reward"] == 10


def test_logged_rows_take_the_place_of_acting_in_any_world():
    env = Bait.create(BaitSettings(luck=0.0))
    logger = Loop(env, AGENTS["random"](), 256)
    state = logger.init(0)
    rows = logger.interact(KEY, state.learner, state.sessions)[1]
    for shift, best in [(0, 0), (3, 3)]:  # a log that says another item pays must be believed
        moved = rows._replace(action=rows.action._replace(slate=(rows.action.slate + shift) % 4))
        loop = Loop(env, AGENTS["ucb"](), log=Logged.of(moved))
        arms = jax.jit(Loop.advance)(loop, loop.init(0), 0, 8).learner
        assert arms.means().argmax() == best and arms.pulls.value.sum() == 256


def test_no_learner_subclasses_another():
    assert [name for name, kind in BUILT_IN.items() if set(kind.__mro__[1:]) & set(AGENTS.values())] == []


@pytest.mark.parametrize("base", [Bait, Catalogue])
def test_two_subclasses_with_the_same_fields_never_share_a_program(base):
    env = Bait.create(BaitSettings())
    fields = vars(env if base is Bait else env.catalogue)
    one, other = (jax.tree.structure(type("Same", (base,), {})(**fields)) for _ in "12")
    assert one != other


def bonus():
    return 1.0


class Helped(Counter):
    def update(self, state, catalogue, batch):
        return state, {"bonus": jnp.float32(bonus())}


def test_a_helper_edited_in_a_notebook_is_traced_again(monkeypatch):
    shell = types.SimpleNamespace(execution_count=1)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    loop = Loop(Hint.create(Settings()), Helped(), 4)
    state = loop.init(0)
    assert loop.iterate(state, 0)[1]["bonus"] == 1
    monkeypatch.setitem(globals(), "bonus", lambda: 2.0)
    shell.execution_count += 1
    assert loop.iterate(state, 0)[1]["bonus"] == 2


def precisions(program):
    for equation in program.eqns:
        if equation.primitive.name == "dot_general":
            yield equation.params["precision"]
        for inner in jaxprs_in_params(equation.params):
            yield from precisions(inner)


def assert_full_precision(function, *arguments):
    with jax.default_matmul_precision(None):  # as outside any verb
        found = set(precisions(jax.make_jaxpr(function)(*arguments).jaxpr))
    assert found <= {(jax.lax.Precision.HIGHEST,) * 2}
    return found


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_learner_runs_under_vmap_and_x64_and_multiplies_in_full_precision(name):
    def run(loop, seed):
        policy = loop.agent.policy(loop.advance(loop.init(seed), 0, 2).learner)
        return play_policy(loop.env, loop.agent, policy, KEY, 4)

    loop = Loop(jaxrec.environment(settings={"env.repeats": False}), BUILT_IN[name](), 4, 4)
    with jax.enable_x64():
        assert assert_full_precision(jax.vmap(run, (None, 0)), loop, np.arange(2))


def test_recogym_and_the_references_do_too():
    world = RecoGym.create(RecoGymSettings(num_products=20, K=4, number_of_flips=5, training_users=50))
    for env in (world, jaxrec.environment()):
        with jax.enable_x64():
            assert assert_full_precision(lambda env: play_references(env, KEY, sessions=4), env)
            assert assert_full_precision(
                lambda env: Loop(env, AGENTS["ucb"](), 4).advance(
                    Loop(env, AGENTS["ucb"](), 4).init(0), 0, 2
                ),
                env,
            )
        assert assert_full_precision(lambda env: env.click_logits(env.reset(KEY, 2)), env)
