"""How far a TD learner's critics are from the truth, which many rollouts of the simulator estimate."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.agents import Action, TDAgent, Weights
from jaxrec.core import tracing
from jaxrec.envs.protocol import Environment, State
from jaxrec.evaluation.sessions import greedy as greedy_slates
from jaxrec.losses import quantile_levels
from jaxrec.ops.arrays import length
from jaxrec.training.carry import as_seen_by
from jaxrec.training.loop import Loop

MIXING_STEPS = 40  # after which live sessions are at every depth, as in training
NEGLIGIBLE = 1e-3  # discount at which a rollout stops


class Estimates(NamedTuple):
    """A critic's values, beside the returns that they should predict."""

    predicted: Array  # [states, M]
    returns: Array  # [states, rollouts] discounted


@functools.partial(tracing.jit, static_argnames=("states", "rollouts"))
def measure_values(
    loop: Loop, learner: Weights, key: Array, states: int = 128, rollouts: int = 32
) -> dict[str, Estimates]:
    """The critics that the learner has ("v", "q" or both), beside the returns that they stand for.

    Rollouts start from states as they were visited, hidden temper included. They follow the policy that
    the critic's loss bootstraps on: the greedy one for standard Q, and otherwise the exploring one.
    Returns stop with the session, so measure where users leave before any step limit, as by default.
    """
    agent, learner = loop.agent, learner.replace(params=learner.target)
    assert isinstance(agent, TDAgent)
    env = as_seen_by(loop.env, agent, agent.policy(learner))
    start_key, visit_key, act_key, rollout_key = jax.random.split(key, 4)
    visited, _ = jax.lax.scan(
        lambda sessions, key: (loop.interact(key, learner, sessions)[0], None),
        env.reset(start_key, states),
        jax.random.split(visit_key, MIXING_STEPS),
    )
    observation, net = env.observe(visited), agent.network(learner.params, env.catalogue)
    state = net.encode(observation)
    action = agent.act(act_key, learner, env.catalogue, observation, env.banned(visited))
    greedy = agent.td == "standard" and agent.standard_learns == "q"

    def returns(first: Action | None) -> Array:
        return jax.lax.map(
            lambda key: _rollout(env, agent, learner, key, visited, first, greedy),
            jax.random.split(rollout_key, rollouts),
        ).T

    found = {} if greedy else {"v": Estimates(net.v(state), returns(None))}
    if greedy or agent.td == "decomposed":
        found["q"] = Estimates(agent.q(net, state, action), returns(action))
    return found


def value_errors(estimates: Estimates) -> dict[str, float]:
    """`bias` and `rmse` of the mean, without the rollouts' own noise, and for quantiles `miscoverage`:
    the mean distance between a quantile's level and the share of returns below it."""
    predicted, returns = estimates
    errors = predicted.mean(1) - returns.mean(1)
    noise = returns.var(1, ddof=1).mean() / returns.shape[1]
    found = {
        "true": returns.mean(),
        "bias": errors.mean(),
        "rmse": jnp.sqrt(jnp.maximum((errors**2).mean() - noise, 0)),
    }
    if predicted.shape[1] > 1:
        below = (returns[:, None, :] < predicted[:, :, None]).mean((0, 2))
        found["miscoverage"] = jnp.abs(below - quantile_levels(predicted.shape[1])).mean()
    return {name: float(value) for name, value in found.items()}


def _rollout(
    env: Environment,
    agent: TDAgent,
    learner: Weights,
    key: Array,
    sessions: State,
    first: Action | None,
    greedy: bool,
) -> Array:
    """[states] one discounted return from each state, after the action `first` if there is one."""
    total, discount = jnp.zeros(length(sessions), jnp.float32), jnp.ones(length(sessions), jnp.float32)
    gamma = jnp.float32(agent.gamma)
    if first is not None:
        sessions, step = env.step(jax.random.fold_in(key, 0), sessions, first.slate)
        total, discount = total + step.reward, gamma * ~step.ended

    def advance(carry: tuple) -> tuple:
        count, sessions, total, discount = carry
        act_key, step_key = jax.random.split(jax.random.fold_in(key, count))
        if greedy:
            slate = greedy_slates(env, agent, agent.policy(learner))(act_key, sessions)
        else:
            slate = agent.act(
                act_key, learner, env.catalogue, env.observe(sessions), env.banned(sessions)
            ).slate
        sessions, step = env.step(step_key, sessions, slate)
        return count + 1, sessions, total + discount * step.reward, discount * gamma * ~step.ended

    return jax.lax.while_loop(
        lambda carry: carry[3].max() > NEGLIGIBLE, advance, (1, sessions, total, discount)
    )[2]
