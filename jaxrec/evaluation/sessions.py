"""Plays whole sessions under a policy, from start states that training never uses."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.agents.base import Agent
from jaxrec.core.experience import PADDING
from jaxrec.core.tracing import full_precision
from jaxrec.envs.protocol import Environment, State
from jaxrec.ops.arrays import rows, where_sessions
from jaxrec.training.carry import as_seen_by

type Chooser = Callable[[Array, State], Array]  # (key, sessions) -> slates [B, K]
SLOTS = 128  # sessions in play at once; one that ends hands its slot to the next
REPEAT_WINDOW = 20  # steps within which showing an item again counts as a repeat
WORST_SHARE = 0.1
FIGURES = ("reward", "depth", "reward_min", "reward_var", "reward_cvar", "ctr", "coverage", "repeat_rate")
# Three separate sets of sessions, so that no figure is reported on the sessions that picked its policy.
REPORTED, CURVE, SELECTION = range(3)


class Outcomes(NamedTuple):
    """What happened in each session that `play` played."""

    reward: Array
    """[sessions]"""
    depth: Array
    """[sessions]; 0 for a session that was not played"""
    chance: Array
    """[sessions] summed over steps: the slate's mean true click probability"""
    repeats: Array
    """[sessions] summed over steps: the share of the slate shown before"""
    shown: Array
    """[N] bool"""


class _Progress(NamedTuple):
    """How far `play` has got."""

    step: Array
    state: State
    playing: Array  # [SLOTS] the number of the session in each slot
    recent: Array  # [SLOTS, REPEAT_WINDOW * K]
    totals: Array  # [sessions, 4]
    shown: Array


def session_key(stream: Array | int, seed: Array | int = 0) -> Array:
    return jax.random.fold_in(jax.random.key(2**31 - 1 - stream), seed)


def start_states(env: Environment, key: Array, sessions: int) -> State:
    return env.reset(jax.random.fold_in(key, 0), sessions, held_out=True)


@full_precision()
def play(
    env: Environment, choose: Chooser, key: Array, sessions: int, first: Array | int | None = None
) -> Outcomes:
    """Plays `sessions` sessions, or only the `first` of them. `key` fixes the start states."""
    count = sessions if first is None else first
    starts, size, items = start_states(env, key, sessions), env.catalogue.slate_size, len(env.catalogue.items)

    def start(numbers: Array) -> State:
        return jax.tree.map(lambda x: rows(x, numbers), starts)

    def step(so_far: _Progress) -> _Progress:
        choose_key, step_key = jax.random.split(jax.random.fold_in(key, so_far.step + 1))
        slate = choose(choose_key, so_far.state)
        state, seen = env.step(step_key, so_far.state, slate)
        live = so_far.playing < count
        repeats = (slate[:, :, None] == so_far.recent[:, None]).any(-1)
        gained = jnp.stack([seen.reward, jnp.ones(len(slate)), seen.chances.mean(1), repeats.mean(1)], 1)
        playing = jnp.where(
            seen.ended, so_far.playing.max() + seen.ended.cumsum(dtype=jnp.int32), so_far.playing
        )
        return _Progress(
            step=so_far.step + 1,
            state=where_sessions(seen.ended, start(playing), state),
            playing=playing,
            recent=jnp.where(
                seen.ended[:, None],
                PADDING,
                jnp.concatenate([so_far.recent[:, size:], slate], 1, dtype=jnp.int32),
            ),
            totals=so_far.totals.at[jnp.where(live, so_far.playing, sessions)].add(gained, mode="drop"),
            shown=so_far.shown.at[jnp.where(live[:, None], slate, items)].set(True, mode="drop"),
        )

    playing = jnp.arange(min(SLOTS, sessions), dtype=jnp.int32)
    recent = jnp.full((len(playing), REPEAT_WINDOW * size), PADDING, jnp.int32)
    so_far = _Progress(
        jnp.int32(0), start(playing), playing, recent, jnp.zeros((sessions, 4)), jnp.zeros(items, bool)
    )
    so_far = jax.lax.while_loop(lambda so_far: so_far.playing.min() < count, step, so_far)
    reward, depth, chance, repeats = so_far.totals.T
    return Outcomes(reward, depth, chance, repeats, so_far.shown)


def greedy(env: Environment, agent: Agent, policy: Any) -> Chooser:
    """What `play` needs to follow a learner's policy without exploring."""

    def choose(_: Array, state: State) -> Array:
        return agent.recommend(
            policy, env.catalogue, env.observe(state), env.catalogue.slate_size, env.banned(state)
        )[0]

    return choose


def play_policy(
    env: Environment, agent: Agent, policy: Any, key: Array, sessions: int, first: Array | int | None = None
) -> Outcomes:
    """`play` under a learner's greedy policy, which may carry state through a session."""
    env = as_seen_by(env, agent, policy)
    return play(env, greedy(env, agent, policy), key, sessions, first)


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
