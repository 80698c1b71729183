"""Plays whole sessions under a policy, from start states that training never uses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.agents.base import Agent
from jaxrec.envs.protocol import PADDING, Environment, State, where_sessions
from jaxrec.networks.layers import rows

Chooser = Callable[[Array, State], Array]  # (key, sessions) -> slates [B, K]
SEATS = 128  # sessions in play at once; an ended one gives its seat to the next
REPEAT_WINDOW = 20  # steps within which showing an item again counts as a repeat
WORST_SHARE = 0.1
FIGURES = ("reward", "depth", "reward_min", "reward_var", "reward_cvar", "ctr", "coverage", "repeat_rate")
REPORTED, CURVE, SELECTION = range(3)  # separate sessions, so that nothing is scored on what picked it


class Outcomes(NamedTuple):
    reward: Array  # [sessions]
    depth: Array  # [sessions]; 0 for a session that was not played
    chance: Array  # [sessions] summed over steps: the slate's mean true click probability
    repeats: Array  # [sessions] summed over steps: the share of the slate shown before
    shown: Array  # [N] bool


class _Table(NamedTuple):
    step: Array
    state: State
    seated: Array  # [SEATS] the number of each seat's session
    recent: Array  # [SEATS, REPEAT_WINDOW * K]
    totals: Array  # [sessions, 4]
    shown: Array


def session_key(stream: Array | int, seed: Array | int = 0) -> Array:
    return jax.random.fold_in(jax.random.key(2**31 - 1 - stream), seed)


def start_states(env: Environment, key: Array, sessions: int) -> State:
    return env.reset(jax.random.fold_in(key, 0), sessions, held_out=True)


def play(
    env: Environment, choose: Chooser, key: Array, sessions: int, first: Array | int | None = None
) -> Outcomes:
    """Plays `sessions` sessions, or only the `first` of them. `key` fixes the start states."""
    count = sessions if first is None else first
    starts, size, items = start_states(env, key, sessions), env.catalogue.slate_size, len(env.catalogue.items)

    def seat(numbers: Array) -> State:
        return jax.tree.map(lambda x: rows(x, numbers), starts)

    def step(table: _Table) -> _Table:
        choose_key, step_key = jax.random.split(jax.random.fold_in(key, table.step + 1))
        slate = choose(choose_key, table.state)
        state, seen = env.step(step_key, table.state, slate)
        live = table.seated < count
        repeats = (slate[:, :, None] == table.recent[:, None]).any(-1)
        gained = jnp.stack(
            [seen.rewards.mean(1), jnp.ones(len(slate)), seen.chances.mean(1), repeats.mean(1)], 1
        )
        seated = jnp.where(seen.ended, table.seated.max() + seen.ended.cumsum(), table.seated)
        return _Table(
            step=table.step + 1,
            state=where_sessions(seen.ended, seat(seated), state),
            seated=seated,
            recent=jnp.where(
                seen.ended[:, None], PADDING, jnp.concatenate([table.recent[:, size:], slate], 1)
            ),
            totals=table.totals.at[jnp.where(live, table.seated, sessions)].add(gained, mode="drop"),
            shown=table.shown.at[jnp.where(live[:, None], slate, items)].set(True, mode="drop"),
        )

    seated = jnp.arange(min(SEATS, sessions))
    recent = jnp.full((len(seated), REPEAT_WINDOW * size), PADDING)
    table = _Table(
        jnp.int32(0), seat(seated), seated, recent, jnp.zeros((sessions, 4)), jnp.zeros(items, bool)
    )
    table = jax.lax.while_loop(lambda table: table.seated.min() < count, step, table)
    reward, depth, chance, repeats = table.totals.T
    return Outcomes(reward, depth, chance, repeats, table.shown)


def greedy(env: Environment, agent: Agent, policy: Any) -> Chooser:
    def choose(_: Array, state: State) -> Array:
        return agent.recommend(
            policy, env.catalogue, env.observe(state), env.catalogue.slate_size, env.banned(state)
        )[0]

    return choose


def figures(outcomes: Outcomes) -> dict[str, float]:
    """One policy's outcomes as the columns of a results table."""
    reward, depth, chance, repeats, shown = (np.asarray(x, float) for x in outcomes)
    played = np.sort(reward[depth > 0])
    return {
        "reward": played.mean(),
        "depth": depth.sum() / len(played),
        "reward_min": played[0],
        "reward_var": played.var(),
        "reward_cvar": played[: max(1, round(WORST_SHARE * len(played)))].mean(),
        "ctr": chance.sum() / depth.sum(),
        "coverage": shown.mean(),
        "repeat_rate": repeats.sum() / depth.sum(),
    }
