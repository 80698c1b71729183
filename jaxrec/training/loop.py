"""The fused loop of one run: act, step, remember, update. Pure, so jit, vmap and scan it freely.

Shapes: B sessions, T steps of a rollout.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.agents.base import Agent, Metrics
from jaxrec.core import tracing
from jaxrec.core.experience import Step, Transition
from jaxrec.core.trees import Tree, static
from jaxrec.envs.protocol import Environment, State
from jaxrec.ops.sums import Sum
from jaxrec.training.carry import as_seen_by
from jaxrec.training.logged import Logged

HEALTHY = -1
_traced_once = functools.partial(tracing.jit, inline=True)  # `init` needs the shapes of what `advance` runs


class TrainState(NamedTuple):
    """All that changes in one run, and so all that a checkpoint holds."""

    key: Array
    """Raw key data. It never changes: an iteration's key is derived from it."""
    learner: Any
    """The learner's state. For a neural learner, `Weights`."""
    sessions: State
    """The world's state of the B live sessions."""
    replay: Any
    """What the learner's memory has stored, or None."""
    running: Array
    """[2, B] reward and depth so far in each live session."""
    totals: dict[str, Sum]
    """Each metric's sum since the start of the logging window."""
    failed_at: Array
    """The first iteration with a metric that was not finite, or -1."""

    def key_at(self, iteration: Array | int) -> Array:
        return jax.random.fold_in(jax.random.wrap_key_data(self.key), iteration)


class Loop(Tree):
    """A world, a learner and the sizes that join them."""

    env: Environment
    """The world."""
    agent: Agent
    """The learner."""
    sessions: int = static(default=32)
    """B"""
    batch: int = static(default=64)
    """Transitions in an update, where the memory draws them."""
    log: Logged | None = None
    """If given, its rows take the place of the sessions' steps."""

    @_traced_once
    def init(self, seed: Array | int) -> TrainState:
        """The state before any learning."""
        key, agent_key, env_key = jax.random.split(jax.random.key(seed), 3)
        learner = self.agent.init(agent_key, self.env.catalogue)
        sessions = self._world(learner).reset(env_key, self.sessions)
        running, failed_at = jnp.zeros((2, self.sessions), jnp.float32), jnp.int32(HEALTHY)
        state = TrainState(jax.random.key_data(key), learner, sessions, None, running, {}, failed_at)
        _, fresh = jax.eval_shape(lambda: self._experience(key, state, 0))
        fresh = jax.tree.map(jnp.zeros_like, fresh)
        state = state._replace(replay=self.agent.memory().init(self.env.catalogue, fresh))
        _, metrics = jax.eval_shape(lambda: self.iterate(state, jnp.int32(0)))
        return state._replace(totals={name: Sum.of(jnp.float32(0)) for name in metrics})

    def shapes(self) -> TrainState:
        """The shapes and dtypes of the state, without working it out."""
        return jax.eval_shape(lambda loop: loop.init(np.int32(0)), self)

    @_traced_once
    def interact(self, key: Array, learner: Any, sessions: State) -> tuple[State, Transition, Step]:
        """One exploring step of every session."""
        act_key, step_key = jax.random.split(key)
        env = self._world(learner)
        observation = env.observe(sessions)
        action = self.agent.act(act_key, learner, env.catalogue, observation, env.banned(sessions))
        sessions, step = env.step(step_key, sessions, action.slate)
        return sessions, Transition.of(observation, action, step), step

    @_traced_once
    def iterate(self, state: TrainState, iteration: Array | int) -> tuple[TrainState, Metrics]:
        """The iteration numbered `iteration` (from 0). Its signature fits `jax.lax.scan`.

        Beside the learner's metrics it returns how many sessions `ended`, and the sums of their
        `train_reward` and `train_depth`.
        """
        play_key, learn_key = jax.random.split(state.key_at(iteration))
        sessions, fresh = self._experience(play_key, state, iteration)
        state, metrics = self._learn(learn_key, state, fresh, iteration)
        running, finished = _tally(state.running, fresh)
        metrics |= finished
        broken = (state.failed_at == HEALTHY) & ~jnp.isfinite(sum(metrics.values()))
        failed_at = jnp.where(broken, jnp.int32(iteration + 1), state.failed_at)
        return state._replace(sessions=sessions, running=running, failed_at=failed_at), metrics

    def advance(
        self,
        state: TrainState,
        start: Array | int,
        stop: Array | int,
        window: Array | int = 2**30,
        stride: int = 1,
    ) -> TrainState:
        """Iterations `start` to `stop` - 1. Their metrics add up in `totals`, afresh every `window`.

        Their number must be a multiple of `stride`. A GPU waits for the host at each turn of a loop of
        unknown length, and so only once in a stride.
        """

        def body(iteration: Array, state: TrainState) -> TrainState:
            after, metrics = self.iterate(state._replace(totals={}), iteration)
            carried = jax.tree.map(lambda x: jnp.where(iteration % window > 0, x, 0), state.totals)
            return after._replace(totals={name: carried[name].add(x) for name, x in metrics.items()})

        def one_stride(number: Array, state: TrainState) -> TrainState:
            first = start + number * stride
            return jax.lax.fori_loop(0, stride, lambda n, state: body(jnp.int32(first + n), state), state)

        if stride == 1:
            return jax.lax.fori_loop(jnp.int32(start), jnp.int32(stop), body, state)
        return jax.lax.fori_loop(jnp.int32(0), jnp.int32((stop - start) // stride), one_stride, state)

    def _world(self, learner: Any) -> Environment:
        return as_seen_by(self.env, self.agent, self.agent.policy(learner))

    def _experience(self, key: Array, state: TrainState, iteration: Array | int) -> tuple[State, Transition]:
        """The sessions afterwards, and an iteration's transitions."""

        def play(sessions: State, key: Array) -> tuple[State, Transition]:
            return self.interact(key, state.learner, sessions)[:2]

        if self.log is not None:
            logged = self.log.transitions(jax.random.wrap_key_data(state.key), iteration, self.sessions)
            # Losses expect vectors as wide as the learner's own, even where no vector ranked the slate.
            own = jax.eval_shape(play, state.sessions, key)[1].action.vector
            if logged.action.vector.shape != own.shape:
                logged = logged._replace(action=logged.action._replace(vector=jnp.zeros_like(own)))
            return state.sessions, logged
        if steps := self.agent.memory().rollout:
            return jax.lax.scan(play, state.sessions, jax.random.split(key, steps))
        return play(state.sessions, key)

    def _learn(
        self, key: Array, state: TrainState, fresh: Transition, iteration: Array | int
    ) -> tuple[TrainState, Metrics]:
        catalogue, memory = self.env.catalogue, self.agent.memory()
        stored = memory.add(state.replay, catalogue, fresh, iteration)

        def update(learner: Any, key: Array) -> tuple[Any, Metrics]:
            batch = memory.sample(key, stored, catalogue, fresh, iteration, self.batch)
            # Each row has its own key, so that a batch can still be sliced and mapped as a whole.
            keys = jax.random.split(jax.random.fold_in(key, 2**31 - 1), batch.left.shape)
            return self.agent.update(learner, catalogue, batch._replace(keys=keys))

        learner, metrics = jax.lax.scan(update, state.learner, jax.random.split(key, memory.updates))
        return state._replace(learner=learner, replay=stored), jax.tree.map(jnp.mean, metrics)


def _tally(running: Array, fresh: Transition) -> tuple[Array, Metrics]:
    """Adds `fresh` [B] or [T, B] to the `running` [2, B] sessions, and sums up those that end."""

    def step(running: Array, seen: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, ended = seen
        running += jnp.stack([reward, jnp.ones_like(reward)], dtype=running.dtype)
        return running * ~ended, jnp.append((running * ended).sum(1), ended.sum(dtype=running.dtype))

    steps = jnp.atleast_2d(fresh.reward), jnp.atleast_2d(fresh.ended)
    running, finished = jax.lax.scan(step, running, steps)
    return running, dict(zip(("train_reward", "train_depth", "ended"), finished.sum(0), strict=True))


def window_means(totals: dict[str, Sum], iterations: int) -> dict[str, np.ndarray]:
    """Turns `TrainState.totals` into means: over the sessions that ended, or over the iterations."""
    sums = {name: np.asarray(total.value) for name, total in totals.items()}
    ended = np.where(sums["ended"] > 0, sums["ended"], np.nan)
    per_session = {name: sums[name] / ended for name in ("train_reward", "train_depth")}
    return per_session | {k: v / iterations for k, v in sums.items() if k not in (*per_session, "ended")}
