"""The four policies that every result stands beside, and a world's own planner."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core import tracing
from jaxrec.core.settings import Settings
from jaxrec.envs.protocol import Environment, State
from jaxrec.evaluation.results import PLANNER, REFERENCES
from jaxrec.evaluation.sessions import REPORTED, Outcomes, figures, play, session_key, start_states
from jaxrec.ops.arrays import length
from jaxrec.ops.topk import best_items, block_size

MOST_DRAWS = 4096
REFERENCE_FIGURES = (*REFERENCES, "gap_se", *(f"{name}_{x}" for x in ("depth", "ctr") for name in REFERENCES))


def fixed_rankings(env: Environment, starts: State) -> Array:
    """[2, N] the scores of `popular`, and of `constant`: each item's mean expected reward over `starts`."""
    count, items = length(starts), len(env.catalogue.items)
    size = min(count, block_size(items))
    numbers = jnp.arange(-(-count // size) * size).reshape(-1, size)

    def add(total: Array, block: Array) -> tuple[Array, None]:
        logits = env.click_logits(jax.tree.map(lambda x: x[block], starts))
        # The logit breaks ties between items whose chance has saturated.
        return total + (block < count) @ (env.chance(logits) + 1e-5 * jax.nn.sigmoid(logits)), None

    chances, values = jax.lax.scan(add, jnp.zeros(items), numbers)[0] / count, env.click_values()
    return jnp.stack([env.catalogue.popularity, chances if values is None else chances * values])


def _myopic_scores(env: Environment, state: State) -> Array:
    """[B, N] scores that rise with each item's expected reward now."""
    logits, values = env.click_logits(state), env.click_values()
    return logits if values is None else env.chance(logits) * values


def reference_slates(
    env: Environment, rankings: Array, which: Array | int, key: Array, state: State
) -> Array:
    """[B, K] the slates of `REFERENCES[which]`. `which` may be traced, so that all four share a program."""
    count, items = length(state), len(env.catalogue.items)

    def score(block: tuple[State, Array]) -> Array:
        state, keys = block
        return jax.lax.switch(
            which,
            [
                lambda: _random_scores(keys, items).astype(rankings.dtype),
                lambda: jnp.broadcast_to(rankings[0], (len(keys), items)),
                lambda: jnp.broadcast_to(rankings[1], (len(keys), items)),
                lambda: _myopic_scores(env, state).astype(rankings.dtype),
            ],
        )

    sessions = state, jax.random.split(key, count)
    return best_items(score, sessions, env.catalogue.slate_size, env.banned(state))[0]


def _random_scores(keys: Array, items: int) -> Array:
    """[B, N]. Of a large catalogue only a uniform sample gets a score, since drawing is the slow part."""
    if items <= MOST_DRAWS:
        return jax.vmap(lambda key: jax.random.uniform(key, (items,)))(keys)
    drawn = jax.vmap(lambda key: jax.random.randint(key, (MOST_DRAWS,), 0, items))(keys)
    earliness = jnp.arange(MOST_DRAWS, 0, -1, dtype=jnp.float32)
    return jnp.zeros((items, len(keys))).at[drawn, jnp.arange(len(keys))[:, None]].max(earliness).T


@functools.partial(tracing.jit, static_argnames="sessions")
def play_references(env: Environment, key: Array, sessions: int) -> Outcomes:
    """Outcomes with a leading axis in the order of REFERENCES."""
    rankings = fixed_rankings(env, start_states(env, key, sessions))
    return jax.lax.map(
        lambda which: play(env, functools.partial(reference_slates, env, rankings, which), key, sessions),
        jnp.arange(len(REFERENCES)),
    )


def has_planner(env: Environment) -> bool:
    return jax.eval_shape(lambda env: env.planner(env.reset(jax.random.key(0), 1)), env) is not None


def planner_slates(env: Environment, _: Array, state: State) -> Array:
    """[B, K], from a world that `has_planner`."""
    return jnp.asarray(env.planner(state))


@functools.partial(tracing.jit, static_argnames="sessions")
def play_planner(env: Environment, key: Array, sessions: int) -> Outcomes:
    return play(env, functools.partial(planner_slates, env), key, sessions)


def reference_figures(env: Environment, key: Array, sessions: int) -> dict[str, float]:
    """Each reference's mean reward and click rate, and the standard error of oracle minus constant."""
    outcomes = jax.device_get(play_references(env, key, sessions))
    each = {name: figures(Outcomes(*(x[i] for x in outcomes))) for i, name in enumerate(REFERENCES)}
    if has_planner(env):
        each[PLANNER] = figures(play_planner(env, key, sessions))
    gaps = outcomes.reward[3] - outcomes.reward[2]
    return (
        {name: found["reward"] for name, found in each.items()}
        | {"gap_se": float(np.std(gaps) / np.sqrt(sessions))}
        | {f"{name}_{figure}": found[figure] for figure in ("depth", "ctr") for name, found in each.items()}
    )


def references_for(
    envs: Callable[[Any], Environment], settings: list[Settings], sessions: int
) -> list[dict[str, float]]:
    """`reference_figures` on the reported sessions under each of `settings`, played once if they repeat."""
    key = session_key(REPORTED)
    found = {one: reference_figures(envs(one), key, sessions) for one in dict.fromkeys(settings)}
    return [found[one] for one in settings]
