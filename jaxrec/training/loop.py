"""The fused loop of one run: act, step, store, sample, update. Pure, so jit, vmap and scan it freely."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from jaxrec import replay
from jaxrec.agents.base import Agent, Metrics, ReplayAgent, Transition
from jaxrec.envs.protocol import Environment, State, Step
from jaxrec.replay import Buffer
from jaxrec.training.logged import Logged

HEALTHY = -1
_traced_once = functools.partial(jax.jit, inline=True)  # `init` needs the shapes of what `advance` runs


class TrainState(NamedTuple):
    key: Array  # raw key data. It never changes: an iteration's key is derived from it
    learner: Any
    sessions: State
    replay: Buffer | None
    running: Array  # [2, B] reward and depth so far in each live session
    totals: Metrics  # sums since the start of the logging window
    failed_at: Array  # the first iteration with a non-finite metric, or HEALTHY

    def key_at(self, iteration: Array | int) -> Array:
        return jax.random.fold_in(jax.random.wrap_key_data(self.key), iteration)


class Loop(struct.PyTreeNode):
    """An environment, an agent and the sizes that join them."""

    env: Environment
    agent: Agent
    sessions: int = struct.field(pytree_node=False, default=32)
    batch: int = struct.field(pytree_node=False, default=64)
    log: Logged | None = None  # if given, its rows take the place of the sessions' steps

    def init(self, seed: Array | int) -> TrainState:
        key, agent_key, env_key = jax.random.split(jax.random.key(seed), 3)
        learner = self.agent.init(agent_key, self.env.catalogue)
        sessions = self.env.reset(env_key, self.sessions)
        buffer = None
        if isinstance(self.agent, ReplayAgent):
            example = jax.eval_shape(lambda: self._narrow(self.interact(key, learner, sessions)[1]))
            buffer = replay.empty(example, self.agent.replay_size)
        running, failed_at = jnp.zeros((2, self.sessions)), jnp.int32(HEALTHY)
        state = TrainState(jax.random.key_data(key), learner, sessions, buffer, running, {}, failed_at)
        _, metrics = jax.eval_shape(Loop.iterate, self, state, jnp.int32(0))
        return state._replace(totals={name: jnp.float32(0) for name in metrics})

    @_traced_once
    def interact(self, key: Array, learner: Any, sessions: State) -> tuple[State, Transition, Step]:
        """One exploring step of every session."""
        act_key, step_key = jax.random.split(key)
        observation = self.env.observe(sessions)
        action = self.agent.act(act_key, learner, self.env.catalogue, observation, self.env.banned(sessions))
        sessions, step = self.env.step(step_key, sessions, action.slate)
        transition = Transition(observation, action, step.clicks, step.rewards, step.left, step.successor)
        return sessions, transition, step

    @_traced_once
    def iterate(self, state: TrainState, iteration: Array | int) -> tuple[TrainState, Metrics]:
        """The iteration numbered `iteration` (from 0). Its signature fits `jax.lax.scan`."""
        play_key, learn_key = jax.random.split(state.key_at(iteration))
        sessions, fresh, ended = self._experience(play_key, state, iteration)
        state, metrics = self._learn(learn_key, state, fresh, iteration)

        running = state.running + jnp.stack([fresh.reward, jnp.ones(self.sessions)])
        reward, depth = (running * ended).sum(1)
        metrics |= {"ended": ended.sum(dtype=jnp.float32), "train_reward": reward, "train_depth": depth}
        broken = (state.failed_at == HEALTHY) & ~jnp.isfinite(sum(metrics.values()))
        failed_at = jnp.where(broken, iteration + 1, state.failed_at)
        return state._replace(sessions=sessions, running=running * ~ended, failed_at=failed_at), metrics

    def advance(
        self, state: TrainState, start: Array | int, stop: Array | int, window: Array | int = 2**30
    ) -> TrainState:
        """Iterations `start` to `stop` - 1. Their metrics add up in `totals`, afresh every `window`."""

        def body(iteration: Array, state: TrainState) -> TrainState:
            after, metrics = self.iterate(state._replace(totals={}), iteration)
            carried = iteration % window > 0
            totals = {name: jnp.where(carried, state.totals[name], 0) + x for name, x in metrics.items()}
            return after._replace(totals=totals)

        return jax.lax.fori_loop(start, stop, body, state)

    def _experience(
        self, key: Array, state: TrainState, iteration: Array | int
    ) -> tuple[State, Transition, Array]:
        """The sessions afterwards, an iteration's transitions, and which of those end a session."""
        sessions, fresh, step = self.interact(key, state.learner, state.sessions)
        if self.log is None:
            return sessions, fresh, step.ended
        # Only the shape of the action is used, so the compiler drops the acting.
        logged = self.log.transitions(jax.random.wrap_key_data(state.key), iteration, fresh.action)
        return state.sessions, logged, logged.left

    def _learn(
        self, key: Array, state: TrainState, fresh: Transition, iteration: Array | int
    ) -> tuple[TrainState, Metrics]:
        agent, catalogue = self.agent, self.env.catalogue
        if not isinstance(agent, ReplayAgent):
            learner, metrics = agent.update(state.learner, catalogue, fresh)
            return state._replace(learner=learner), metrics

        assert state.replay is not None
        stored = self._narrow(fresh)
        buffer = replay.add(state.replay, stored, iteration)
        filled = replay.filled(buffer, iteration + 1, self.sessions)

        def update(learner: Any, key: Array) -> tuple[Any, Metrics]:
            batch = replay.sample(key, buffer, stored, filled, self.batch)
            widened = jax.tree.map(lambda x, like: x.astype(like.dtype), batch, fresh)
            return agent.update(learner, catalogue, widened)

        learner, metrics = jax.lax.scan(update, state.learner, jax.random.split(key, agent.updates))
        return state._replace(learner=learner, replay=buffer), jax.tree.map(jnp.mean, metrics)

    def _narrow(self, transition: Transition) -> Transition:
        """Histories are most of a replay row, and 16 bits hold the items of most catalogues."""
        if len(self.env.catalogue.items) > jnp.iinfo(jnp.int16).max:
            return transition
        before, after = (
            o._replace(history=o.history.astype(jnp.int16))
            for o in (transition.observation, transition.successor)
        )
        return transition._replace(observation=before, successor=after)


def window_means(totals: dict[str, np.ndarray], iterations: int) -> dict[str, np.ndarray]:
    """Turns `TrainState.totals` into means: over the sessions that ended, or over the iterations."""
    ended = np.where(totals["ended"] > 0, totals["ended"], np.nan)
    per_session = {name: totals[name] / ended for name in ("train_reward", "train_depth")}
    return per_session | {k: v / iterations for k, v in totals.items() if k not in (*per_session, "ended")}
