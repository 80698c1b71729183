"""Contract checks for a learner or an environment of your own. Each raises an error that names the cause."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrec.agents import Agent
from jaxrec.core.errors import UserError
from jaxrec.envs.protocol import PADDING, Environment, Observation
from jaxrec.store.formats import named_leaves, require_storable
from jaxrec.training.loop import HEALTHY, Loop

SESSIONS = 5


def check_environment(env: Environment) -> None:
    """Shapes, ranges and purity, and that sessions end."""
    key, (items, size) = jax.random.key(0), (len(env.catalogue.items), env.catalogue.slate_size)
    state, slate = env.reset(key, SESSIONS), jnp.tile(jnp.arange(size), (SESSIONS, 1))
    for name, leaf in named_leaves(state).items():
        _require(leaf.shape[:1] == (SESSIONS,), f"state leaf {name} must have a leading axis of sessions")
    require_storable(state)
    _check_observation(env, env.observe(state))

    (after, step), again = (jax.jit(lambda env: env.step(key, state, slate))(env) for _ in range(2))
    _require(_layout(after) == _layout(state), "step must keep the state's structure, shapes and dtypes")
    _require(
        jax.tree.all(jax.tree.map(np.array_equal, (after, step), again)),
        "step must depend on its arguments alone",
    )
    _check_observation(env, step.successor)
    for name in ("clicks", "rewards", "chances", "left", "timed_out"):
        value, shape = getattr(step, name), (SESSIONS,) if name in ("left", "timed_out") else (SESSIONS, size)
        _require(value.shape == shape, f"{name} must have shape {shape}, not {value.shape}")
        _require((value.dtype == bool) == (name not in ("rewards", "chances")), f"{name} has the wrong dtype")
    _require(np.isfinite(step.rewards).all(), "rewards must be finite")
    _require(((step.chances >= 0) & (step.chances <= 1)).all(), "chances must lie between 0 and 1")
    logits = env.click_logits(state)
    _require(logits.shape == (SESSIONS, items), "click_logits must have shape [sessions, items]")
    _require(
        np.allclose(env.chance(logits)[:, :size], step.chances, atol=1e-3),
        "chances must agree with click_logits",
    )

    def endless(carry: Any, key: Any) -> Any:
        state, step = env.step(key, carry, slate)
        return state, step.ended

    _require(jax.lax.scan(endless, state, jax.random.split(key, 2000))[1].any(0).all(), "sessions must end")
    _require(
        _layout(env.reset(key, SESSIONS, held_out=True)) == _layout(state),
        "held-out states must look like any other",
    )


def check_agent(agent: Agent, env: Environment) -> None:
    """That it trains under jit, stays finite, and gives valid slates that respect bans."""
    loop, catalogue = Loop(env, agent, SESSIONS, batch=8), env.catalogue
    with slips_explained():
        start = jax.jit(Loop.init)(loop, 0)
    require_storable(start)
    _require(
        _layout(jax.eval_shape(Loop.iterate, loop, start, 0)[0]) == _layout(start),
        "update must keep the state's structure, shapes and dtypes",
    )
    state = jax.jit(Loop.advance)(loop, start, 0, 20)
    _require(state.failed_at == HEALTHY, f"a metric was not finite in iteration {state.failed_at}")
    for name, total in state.totals.items():
        _require(total.shape == (), f"the metric {name} must be a scalar")

    @jax.jit
    def slates(learner: Any, observation: Observation) -> Any:
        policy = agent.policy(learner)
        best, _ = agent.recommend(policy, catalogue, observation, catalogue.slate_size)
        others, _ = agent.recommend(policy, catalogue, observation, catalogue.slate_size, best)
        explored = agent.act(jax.random.key(1), learner, catalogue, observation, best).slate
        return agent.scores(policy, catalogue, observation), best, others, explored

    scores, best, *banning = jax.device_get(slates(state.learner, env.observe(state.sessions)))
    _require(scores.shape == (SESSIONS, len(catalogue.items)), "scores must have shape [sessions, items]")
    _require(not np.isnan(scores).any(), "scores must not be NaN")
    for slate in (best, *banning):
        _require(
            slate.shape == (SESSIONS, catalogue.slate_size), "a slate must have shape [sessions, slate size]"
        )
        _require(((slate >= 0) & (slate < len(catalogue.items))).all(), "a slate must hold item numbers")
        _require((np.diff(np.sort(slate)) > 0).all(), "a slate must not hold an item twice")
    for slate in banning:
        _require(not (slate[:, :, None] == best[:, None]).any(), "banned items must not be shown")


@contextmanager
def slips_explained() -> Iterator[None]:
    """Names the two usual slips in a subclass. Others keep their traceback, which the author needs."""
    try:
        yield
    except (NotImplementedError, jax.errors.TracerBoolConversionError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if not frame.filename.startswith(jax.__path__[0] + os.sep)][-1]
        if not isinstance(error, NotImplementedError):
            advice = "Arrays and float settings are traced, so use jnp.where on them and not `if`."
            raise UserError(f"{last.filename}, line {last.lineno}: {advice}") from error
        if error.args:
            raise
        raise UserError(f"Your class must define the method `{last.name}`.") from error


def _check_observation(env: Environment, observation: Observation) -> None:
    (user, history), catalogue = observation, env.catalogue
    _require(user.shape == (SESSIONS,), "user must have shape [sessions]")
    _require(
        history.shape == (SESSIONS, catalogue.history_length),
        "history must have shape [sessions, history length]",
    )
    _require(((user >= 0) & (user < len(catalogue.users))).all(), "user must be a row of catalogue.users")
    _require(
        ((history >= PADDING) & (history < len(catalogue.items))).all(),
        "history must hold item numbers or PADDING",
    )


def _layout(tree: Any) -> dict[str, tuple]:
    return {name: (leaf.shape, leaf.dtype) for name, leaf in named_leaves(tree).items()}


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)
