"""The contract of a world."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrec.checks.rules import SESSIONS, layout, require
from jaxrec.core.experience import PADDING, Observation
from jaxrec.core.trees import named_leaves, require_storable
from jaxrec.envs.protocol import Environment
from jaxrec.ops.topk import best_allowed


def check_environment(env: Environment) -> None:
    """Checks shapes, ranges and purity, and that sessions end."""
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
        np.allclose(jnp.take_along_axis(env.chance(logits), slate, 1), step.chances, atol=1e-3),
        "chances must agree with click_logits",
    )

    def endless(carry: Any, key: Any) -> Any:
        state, step = env.step(key, carry, _any_slate(env, carry))
        return state, step.ended

    require(jax.lax.scan(endless, state, jax.random.split(key, 2000))[1].any(0).all(), "sessions must end")
    require(
        layout(env.reset(key, SESSIONS, held_out=True)) == layout(state),
        "held-out states must look like any other",
    )


def _any_slate(env: Environment, state: Any) -> Any:
    scores = jnp.zeros((SESSIONS, len(env.catalogue.items)))
    return best_allowed(scores, env.catalogue.slate_size, env.catalogue.not_offered(env.observe(state)))[0]


def _check_observation(env: Environment, observation: Observation) -> None:
    user, history, catalogue = observation.user, observation.history, env.catalogue
    declared = catalogue.blank(SESSIONS)
    for name, count in {"features": "feature", "candidates": "candidate", "responses": "response"}.items():
        found, wanted = (getattr(getattr(x, name), "shape", None) for x in (observation, declared))
        require(
            found == wanted, f"{name} has shape {found}, but the catalogue's {count}_count means {wanted}"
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
