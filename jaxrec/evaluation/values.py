"""How far a TD learner's critics are from the truth, which many rollouts of the simulator estimate."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.agents import Action, TDAgent
from jaxrec.agents.descent import Descent
from jaxrec.envs.protocol import State
from jaxrec.losses import quantile_levels
from jaxrec.replay import length
from jaxrec.training.loop import Loop

MIXING_STEPS = 40  # after which live sessions are at every depth, as in training
NEGLIGIBLE = 1e-3  # discount at which a rollout stops


class Valued(NamedTuple):
    predicted: Array  # [states, M]
    returns: Array  # [states, rollouts] discounted


@functools.partial(jax.jit, static_argnames=("states", "rollouts"))
def measure_values(
    loop: Loop, learner: Descent, key: Array, states: int = 128, rollouts: int = 32
) -> dict[str, Valued]:
    """The critics that the learner has ("v", "q" or both), beside the returns that they stand for.

    Rollouts start from states as they were visited, hidden temper included. They follow the policy that
    the critic's loss bootstraps on: the greedy one for standard Q, and otherwise the exploring one.
    Returns stop with the session, so measure where users leave before any step limit, as by default.
    """
    agent, env = loop.agent, loop.env
    assert isinstance(agent, TDAgent)
    learner = learner._replace(params=learner.target)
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
    follow = loop.replace(agent=agent.replace(sigma=0.0)) if greedy else loop

    def returns(first: Action | None) -> Array:
        return jax.lax.map(
            lambda key: _rollout(follow, learner, key, visited, first),
            jax.random.split(rollout_key, rollouts),
        ).T

    found = {} if greedy else {"v": Valued(net.v(state), returns(None))}
    if greedy or agent.td == "decomposed":
        found["q"] = Valued(agent.q(net, state, action), returns(action))
    return found


def value_errors(valued: Valued) -> dict[str, float]:
    """`bias` and `rmse` of the mean, without the rollouts' own noise, and for quantiles `miscoverage`:
    the mean distance between a quantile's level and the share of returns below it."""
    predicted, returns = valued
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


def _rollout(loop: Loop, learner: Descent, key: Array, sessions: State, first: Action | None) -> Array:
    """[states] one discounted return from each state, after the action `first` if there is one."""
    gamma = loop.agent.gamma  # type: ignore[attr-defined]
    total, discount = jnp.zeros(length(sessions)), jnp.ones(length(sessions))
    if first is not None:
        sessions, step = loop.env.step(jax.random.fold_in(key, 0), sessions, first.slate)
        total, discount = step.rewards.mean(1), gamma * ~step.ended

    def advance(carry: tuple) -> tuple:
        count, sessions, total, discount = carry
        sessions, _, step = loop.interact(jax.random.fold_in(key, count), learner, sessions)
        return count + 1, sessions, total + discount * step.rewards.mean(1), discount * gamma * ~step.ended

    return jax.lax.while_loop(
        lambda carry: carry[3].max() > NEGLIGIBLE, advance, (1, sessions, total, discount)
    )[2]
