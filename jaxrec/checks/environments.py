"""The contract of a world."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrec.checks.rules import SESSIONS, layout, require, require_world
from jaxrec.checks.slips import slips_explained
from jaxrec.core.experience import PADDING, Observation
from jaxrec.core.trees import named_leaves, require_storable
from jaxrec.envs.protocol import Environment
from jaxrec.ops.topk import best_allowed

STEPS = 2000


def check_environment(env: Environment) -> None:
    """Checks shapes, ranges and purity, and that sessions go on, end and restart as a `Step` says."""
    require_world(env)
    with slips_explained():
        _check_one_step(env)
        _check_sessions(env)


def _check_one_step(env: Environment) -> None:
    key, (items, size) = jax.random.key(0), (len(env.catalogue.items), env.catalogue.slate_size)
    require(size <= items, f"a slate of {size} cannot be filled from {items} items")
    state = env.reset(key, SESSIONS)
    slate = _any_slate(env, state)
    for name, leaf in named_leaves(state).items():
        require(leaf.shape[:1] == (SESSIONS,), f"state leaf {name} must have a leading axis of sessions")
    require_storable(state)
    _check_observation(env, env.observe(state))

    (after, step), again = (jax.jit(lambda env: env.step(key, state, slate))(env) for _ in range(2))
    require(layout(after) == layout(state), "step must keep the state's structure, shapes and dtypes")
    require(
        jax.tree.all(jax.tree.map(np.array_equal, (after, step), again)),
        "step must depend on its arguments alone",
    )
    _check_observation(env, step.successor)
    for name in ("clicks", "rewards", "chances", "left", "timed_out"):
        value, shape = getattr(step, name), (SESSIONS,) if name in ("left", "timed_out") else (SESSIONS, size)
        require(value.shape == shape, f"{name} must have shape {shape}, not {value.shape}")
        require((value.dtype == bool) == (name not in ("rewards", "chances")), f"{name} has the wrong dtype")
    require(step.reward.shape == (SESSIONS,), "own_reward must have shape [sessions]")
    require(np.isfinite(step.rewards).all() and np.isfinite(step.reward).all(), "rewards must be finite")
    require(((step.chances >= 0) & (step.chances <= 1)).all(), "chances must lie between 0 and 1")
    logits = env.click_logits(state)
    require(logits.shape == (SESSIONS, items), "click_logits must have shape [sessions, items]")
    require(
        env.catalogue.clicks != "independent"
        or np.allclose(jnp.take_along_axis(env.chance(logits), slate, 1), step.chances, atol=1e-3),
        "chances must agree with click_logits",
    )
    require(
        layout(env.reset(key, SESSIONS, held_out=True)) == layout(state),
        "held-out states must look like any other",
    )


def _check_sessions(env: Environment) -> None:
    def play(state: Any, key: Any) -> Any:
        after, step = env.step(key, state, _any_slate(env, state))
        close = jax.tree.map(jnp.isclose, step.successor, env.observe(after))
        follows = jnp.stack([x.reshape(SESSIONS, -1).all(1) for x in jax.tree.leaves(close)]).all(0)
        return after, (step.ended, follows, step.successor.user == env.observe(state).user)

    keys = jax.random.split(jax.random.key(0), STEPS)
    ended, follows, same_user = jax.device_get(jax.lax.scan(play, env.reset(keys[0], SESSIONS), keys)[1])
    require(ended.any(0).all(), "sessions must end")
    require(ended[0].all() or not ended[STEPS // 2 :].all(), "step must restart the sessions that end")
    require(follows[~ended].all(), "successor must be the next observation of a session that goes on")
    require(
        same_user[ended].all() or not same_user[~ended].all(),
        "successor must belong to the session that ended, not to the one that replaces it",
    )


def _any_slate(env: Environment, state: Any) -> Any:
    scores = jnp.zeros((SESSIONS, len(env.catalogue.items)))
    banned = env.catalogue.all_bans(env.observe(state), env.banned(state))
    return best_allowed(scores, env.catalogue.slate_size, banned)[0]


def _check_observation(env: Environment, observation: Observation) -> None:
    user, history, catalogue = observation.user, observation.history, env.catalogue
    declared = catalogue.blank(SESSIONS)
    for name, count in {"features": "feature", "candidates": "candidate", "responses": "response"}.items():
        found, wanted = (getattr(getattr(x, name), "shape", None) for x in (observation, declared))
        require(
            found == wanted,
            f"{name} has shape {found}, not {wanted}: give its width as Catalogue({count}_count=)",
        )
    require(user.shape == (SESSIONS,), "user must have shape [sessions]")
    require(
        history.shape == (SESSIONS, catalogue.history_length),
        "history must have shape [sessions, history length]",
    )
    require(((user >= 0) & (user < len(catalogue.users))).all(), "user must be a row of catalogue.users")
    require(
        ((history >= PADDING) & (history < len(catalogue.items))).all(),
        "history must hold item numbers or PADDING",
    )
