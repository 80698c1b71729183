"""Logs of simulated users under a policy, as a stream of DataFrames."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array
from jax.tree_util import Partial

from jaxrec.agents import AGENTS, Agent
from jaxrec.agents.baselines.fixed import Fixed
from jaxrec.core import tracing
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.errors import UserError
from jaxrec.envs.protocol import Environment, State
from jaxrec.evaluation.references import fixed_rankings, has_planner, planner_slates, reference_slates
from jaxrec.evaluation.results import PLANNER, REFERENCES
from jaxrec.evaluation.sessions import REPORTED, greedy, session_key, start_states
from jaxrec.serving.policy import Policy
from jaxrec.training.carry import as_seen_by
from jaxrec.training.settings import RunSettings

BLOCK = 2048  # sessions at a time
_start = tracing.jit(start_states, static_argnums=2)


def simulated_log(env: Environment, users: int, policy: str | Policy, seed: int) -> Iterator[pd.DataFrame]:
    """A row for each item shown, which `fit` can read, unless the world has a log format of its own.

    `policy` is a trained one, or one of `named_policies()`.
    """
    if users < 1 or not 0 <= seed < 2**31:
        raise UserError("users must be at least 1, and seed between 0 and 2147483647.")
    env = jax.device_put(env)
    if policy in REFERENCES:
        rankings = tracing.jit(fixed_rankings)(
            env, _start(env, session_key(REPORTED), RunSettings.eval_sessions)
        )
        choose = Partial(_reference, rankings, REFERENCES.index(policy))
    elif policy == PLANNER:
        if not has_planner(env):
            raise UserError("This world has no hand-written planner.")
        choose = Partial(planner_slates)
    else:
        if isinstance(policy, str):
            agent = AGENTS[policy]()
            policy = Policy(agent, agent.init(jax.random.key(seed), env.catalogue), env.catalogue)
        env = as_seen_by(env, policy.agent, policy.weights)
        choose = Partial(_trained, policy.agent, policy.weights, policy.catalogue)
    own = env.own_log(users, None if policy == "random" else choose, seed)
    return own or _slate_log(env, users, choose, seed)


def named_policies() -> list[str]:
    """The references, and the learners that need no training."""
    return list(
        dict.fromkeys(
            [*REFERENCES, PLANNER, *(name for name, kind in AGENTS.items() if issubclass(kind, Fixed))]
        )
    )


def _reference(rankings: Array, which: Array, env: Environment, key: Array, state: State) -> Array:
    return reference_slates(env, rankings, which, key, state)


def _trained(
    agent: Agent, weights: Any, catalogue: Catalogue, env: Environment, key: Array, state: State
) -> Array:
    return greedy(env.replace(catalogue=catalogue), agent, weights)(key, state)


def _slate_log(env: Environment, users: int, choose: Partial, seed: int) -> Iterator[pd.DataFrame]:
    names = env.catalogue.ids()
    user_ids, item_ids = pd.Index(names.users), pd.Index(names.items)
    size, steps_before = min(users, BLOCK), 0
    for first in range(0, users, size):
        key = jax.random.fold_in(jax.random.key(seed), first)
        state, live, steps = _start(env, key, size), np.arange(first, first + size) < users, []
        user = np.asarray(env.observe(state).user)
        while live.any():
            key, state, seen = _step(env, choose, key, state)
            slate, clicks, rewards, ended = jax.device_get(seen)
            steps.append((live, slate, clicks, rewards))
            live = live & ~ended

        played, slate, clicks, rewards = (np.stack(column, 1) for column in zip(*steps, strict=True))
        session, step = np.nonzero(played)
        per_step = {
            "user": user_ids[user[session]],
            "session": first + session,
            "step": step,
            "time": steps_before + np.arange(len(step)),
        }
        per_item = {
            "item": item_ids[slate[played].ravel()],
            "click": clicks[played].ravel().astype(np.int8),
            "payoff": rewards[played].ravel(),
        }
        steps_before += len(step)
        yield pd.DataFrame(
            {name: column.repeat(slate.shape[2]) for name, column in per_step.items()} | per_item
        )


@tracing.jit
def _step(env: Environment, choose: Partial, key: Array, state: State) -> tuple[Array, State, tuple]:
    key, choose_key, step_key = jax.random.split(key, 3)
    slate = choose(env, choose_key, state)
    state, step = env.step(step_key, state, slate)
    return key, state, (slate, step.clicks, step.rewards, step.ended)
