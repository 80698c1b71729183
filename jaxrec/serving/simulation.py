"""Logs of simulated users under a policy, as a stream of DataFrames."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.tree_util import Partial

from jaxrec.agents import Agent
from jaxrec.agents.fixed import LastViewed
from jaxrec.api.run import Run
from jaxrec.core.errors import UserError
from jaxrec.envs import recogym
from jaxrec.envs.protocol import Catalogue, Environment, Observation, State
from jaxrec.evaluation.references import REFERENCES, fixed_rankings, reference_slates
from jaxrec.evaluation.sessions import REPORTED, greedy, session_key, start_states
from jaxrec.store import lookup
from jaxrec.store.source import Names, Source
from jaxrec.training.settings import RunSettings

BLOCK = 2048  # sessions at a time
_start = jax.jit(start_states, static_argnums=2)


def simulated_log(
    source: Source, values: Mapping[str, Any], users: int, policy: str | Path | Run, seed: int
) -> Iterator[pd.DataFrame]:
    """RecoGym's log has RecoGym's columns. Any other has a row for each item shown, which `fit` can read."""
    if users < 1 or not 0 <= seed < 2**31:
        raise UserError("users must be at least 1, and seed between 0 and 2147483647.")
    settings = lookup.env_settings(source, values)
    env, choose = jax.device_put(source.env(settings)), _chooser(source, settings, policy)
    if isinstance(env, recogym.RecoGym):
        return recogym.generate_log(
            env, users, None if policy == "random" else Partial(_with_certainty, choose, env), seed
        )
    return _slate_log(env, source.names(settings), users, choose, seed)


def _chooser(source: Source, settings: Any, policy: str | Path | Run) -> Partial:
    """A pytree that maps (env, key, sessions) to slates."""
    if policy in REFERENCES:
        env = source.env(settings)
        rankings = jax.jit(fixed_rankings)(env, _start(env, session_key(REPORTED), RunSettings.eval_sessions))
        return Partial(_reference, rankings, REFERENCES.index(str(policy)))
    if policy == LastViewed.name:
        return Partial(_trained, LastViewed(), (), source.env(settings).catalogue)
    if not isinstance(policy, Run) and not Path(policy).exists():
        names = ", ".join([*REFERENCES, LastViewed.name])
        raise UserError(f"There is no policy {str(policy)!r}. Name a run's folder, or one of: {names}.")
    run = policy if isinstance(policy, Run) else Run(policy)
    trained = run.policy()
    run.folder.source.require_same_items(run.folder.plan.point(run.leader()).env, source, settings)
    return Partial(_trained, trained.agent, trained.weights, trained.catalogue)


def _reference(rankings: Array, which: Array, env: Environment, key: Array, state: State) -> Array:
    return reference_slates(env, rankings, which, key, state)


def _trained(
    agent: Agent, weights: Any, catalogue: Catalogue, env: Environment, key: Array, state: State
) -> Array:
    return greedy(env.replace(catalogue=catalogue), agent, weights)(key, state)


def _with_certainty(
    choose: Partial, env: Environment, key: Array, _: Observation, state: State
) -> tuple[Array, Array]:
    slate = choose(env, key, state)
    return slate, jnp.ones(len(slate))


def _slate_log(
    env: Environment, names: Names, users: int, choose: Partial, seed: int
) -> Iterator[pd.DataFrame]:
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


@jax.jit
def _step(env: Environment, choose: Partial, key: Array, state: State) -> tuple[Array, State, tuple]:
    key, choose_key, step_key = jax.random.split(key, 3)
    slate = choose(env, choose_key, state)
    state, step = env.step(step_key, state, slate)
    return key, state, (slate, step.clicks, step.rewards, step.ended)
