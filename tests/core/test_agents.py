import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrec
from examples import own_learner  # noqa: F401  (registers awr)
from examples.own_environment import BAIT, SLOW_BURNER, Bait
from jaxrec import Loop
from jaxrec.agents import AGENTS, TDAgent
from jaxrec.agents.actor_critic.hac import Hac
from jaxrec.checks import check_agent, check_environment
from jaxrec.envs.slate.env import SlateEnv
from jaxrec.evaluation.values import measure_values, value_errors
from jaxrec.sweeps.capacity import Footprint

KEY = jax.random.key(0)
MODES = ["standard", "decomposed"]
SMALL = {"width": 8, "critic_widths": [32], "replay_size": 256}


def build(name, **values):
    kind = AGENTS[name]
    return kind.build({key: value for key, value in SMALL.items() if key in kind.kinds()} | values, "agent")


def variants():
    for name, kind in sorted(AGENTS.items()):
        if not kind.__module__.startswith("jaxrec."):
            continue
        if not issubclass(kind, TDAgent):
            yield name, {}
        else:
            yield name, {"td": "standard", "quantiles": 3, "cvar": 0.5}
            yield from [(name, {})] * (kind.td == "decomposed")
    yield (
        "hac",
        {"encoder": "sasrec", "user_id": True, "tower": "learned", "updates": 2, "sigma": 0, "quantiles": 2},
    )


@pytest.mark.parametrize(("name", "values"), list(variants()), ids=str)
def test_contract(name, values):
    check_agent(build(name, **values), jaxrec.environment())


def test_the_checks_pass_the_example_and_catch_mistakes():
    class Forgetful(Bait):
        def step(self, key, stayed, slate):
            state, step = super().step(key, stayed, slate)
            return state, step._replace(left=step.timed_out)

    class Deaf(Hac):
        def act(self, key, state, catalogue, observation, banned=None):
            return super().act(key, state, catalogue, observation)

    env = jaxrec.environment(Bait)
    check_environment(env)
    with pytest.raises(AssertionError, match="sessions must end"):
        check_environment(Forgetful.create(env.settings))
    with pytest.raises(AssertionError, match="banned"):
        check_agent(Deaf(sigma=0.0, rate=0.0, width=4), env)


@pytest.mark.parametrize("rule", ["must restart", "next observation", "session that ended"])
def test_the_check_of_a_world_follows_its_sessions(rule):
    class Slip(SlateEnv):
        def step(self, key, state, slate):
            after, step = super().step(key, state, slate)
            if rule == "must restart":
                return after._replace(depth=state.depth + 1), step
            return after, step._replace(
                successor=(state if rule == "next observation" else after).observation
            )

    with pytest.raises(AssertionError, match=rule):
        check_environment(Slip(**vars(jaxrec.environment())))


def test_the_check_of_a_learner_finds_a_loss_without_gradient():
    class Still(AGENTS["supervised"]):
        def losses(self, nets, batch):
            return {"loss": -(batch.action.log_prob * batch.reward).mean()}

    with pytest.raises(AssertionError, match="no weight moved"):
        check_agent(Still(width=2, replay_size=16), jaxrec.environment(Bait))
    for slip in [(Still, jaxrec.environment(Bait)), (Still(), Bait)]:
        with pytest.raises(jaxrec.UserError, match="A check needs"):
            check_agent(*slip)


@jax.jit
def learn(loop):
    return loop.advance(loop.init(0), 0, 3000).learner


def first_choice(loop, learner):
    observation = loop.env.observe(loop.env.reset(KEY, 1))
    return int(loop.agent.recommend(loop.agent.policy(learner), loop.env.catalogue, observation, 1)[0][0, 0])


def bait_loop(name, **values):
    fast = {"sigma": 0.5, "tau": 0.02, "q_rate": 0.01, "v_rate": 0.01, "rate": 0.001, "anneal": 0.01}
    return Loop(jaxrec.environment(Bait), build(name, **fast | values))


@pytest.mark.parametrize("td", MODES)
@pytest.mark.parametrize("name", ["dqn", "ddpg", "a2c", "hac", "awr"])
def test_learners_wait_for_a_delayed_reward_unless_gamma_is_zero(name, td):
    led_by_its_critic = {"guidance": 1.0, "supervision": 0.0, "item_rate": 0.0} if name == "hac" else {}
    for gamma, best in [(0.9, SLOW_BURNER), (0.0, BAIT)]:
        loop = bait_loop(name, td=td, gamma=gamma, **led_by_its_critic)
        assert first_choice(loop, learn(loop)) == best


@pytest.mark.parametrize(
    ("name", "td"), [("dueling-dqn", "standard"), *((n, td) for n in ("hac", "sqn") for td in MODES)]
)
def test_critics_match_rolled_out_returns(name, td):
    loop = bait_loop(name, td=td, sigma=2.0)
    for valued in measure_values(loop, learn(loop), KEY, rollouts=256).values():
        assert value_errors(valued)["rmse"] < 0.1


@pytest.mark.parametrize("td", MODES)
def test_quantiles_match_the_known_returns_and_cvar_avoids_the_gamble(td):
    loop = bait_loop("dqn", td=td, quantiles=8, huber=0.01)
    learner = learn(loop)
    net = loop.agent.network(learner.target, loop.env.catalogue)
    state = net.encode(loop.env.observe(loop.env.reset(KEY, 1)))
    quantiles = loop.agent.critic.item_values(net, state, jnp.array([[BAIT, SLOW_BURNER]]))[0]
    np.testing.assert_allclose(quantiles[:, 0], 0.5, atol=0.1)
    np.testing.assert_allclose(
        quantiles[:, 1], [0] * 2 + [0.9 * 2] * 6, atol=0.15
    )  # a quarter of gambles pay nothing
    assert first_choice(loop, learner) == SLOW_BURNER

    wary = loop.replace(agent=loop.agent.replace(cvar=0.25))
    assert first_choice(wary, learn(wary)) == BAIT


def test_beta_is_the_clipped_ratio_of_the_densities_that_acted():
    loop = bait_loop("hac", beta_clip=3)
    state = jax.jit(Loop.init)(loop, 0)
    _, batch, _ = jax.jit(Loop.interact)(loop, KEY, state.learner, state.sessions)
    net = loop.agent.network(state.learner.params, loop.env.catalogue)
    then = np.asarray(net.actor(net.encode(batch.observation)).vector)
    densities = [
        stats.multivariate_normal(mean[0], 0.5**2).pdf(batch.action.vector) for mean in (then + 0.2, then)
    ]
    moved = loop.agent.ranking(net, net.encode(batch.observation))._replace(vector=then + 0.2)
    beta = loop.agent.ratio(loop.agent.exploration().log_prob(moved, batch.action), batch.action)
    np.testing.assert_allclose(beta, np.clip(densities[0] / densities[1], 1 / 3, 3), rtol=1e-4)
    assert jax.jit(loop.agent.update)(state.learner, loop.env.catalogue, batch)[1]["beta"] == pytest.approx(
        1, abs=1e-4
    )


def test_the_actor_never_trains_the_critic():
    loop = Loop(jaxrec.environment(), build("ddpg"))
    state = jax.jit(Loop.init)(loop, 0)
    _, batch, _ = jax.jit(Loop.interact)(loop, KEY, state.learner, state.sessions)

    class OnlyActor(type(loop.agent)):
        def losses(self, nets, batch):
            return {"loss_actor": super().losses(nets, batch)["loss_actor"]}

    before = state.learner.params
    after = jax.jit(OnlyActor(**vars(loop.agent)).update)(state.learner, loop.env.catalogue, batch)[0].params
    assert {
        name for name in before if not jax.tree.all(jax.tree.map(np.array_equal, before[name], after[name]))
    } <= {"actor", "encoder"}
    assert not jax.tree.all(jax.tree.map(np.array_equal, before["actor"], after["actor"]))


def test_replay_takes_at_most_45_mb_at_the_papers_shape():
    assert 30e6 < Footprint.of(Loop(jaxrec.environment(), Hac())).replay <= 45e6


@pytest.mark.parametrize("name", ["hac", "dqn"])
def test_vmapped_seeds_and_settings_equal_single_runs(name):
    loop, sigmas = bait_loop(name), jnp.array([0.3, 0.6])

    def run(seed, sigma):
        mine = loop.replace(agent=loop.agent.replace(sigma=sigma))
        return mine.advance(mine.init(seed), 0, 10).totals

    together, alone = jax.jit(jax.vmap(run))(jnp.arange(2), sigmas), jax.jit(run)(1, sigmas[1])
    for metric, total in alone.items():
        np.testing.assert_allclose(
            together[metric].value[1], total.value, rtol=1e-3, atol=1e-5, err_msg=metric
        )


def test_two_learners_with_the_same_settings_never_share_a_program():
    plain, dueling = AGENTS["dqn"](td="standard"), AGENTS["dueling-dqn"]()
    assert plain.flat("agent") == dueling.flat("agent")
    assert jax.tree.structure(plain) != jax.tree.structure(dueling)
