"""Carries a learner's own state through each session, by wrapping the world that it acts in.

Training, evaluation and simulation then treat a recurrent learner like any other.
"""

from typing import Any

import jax
from jax import Array

from jaxrec.agents import Agent
from jaxrec.core.experience import Action, Observation, Step, Transition
from jaxrec.envs import Environment, Wrapper
from jaxrec.envs.protocol import State
from jaxrec.ops.arrays import where_sessions


def as_seen_by(env: Environment, agent: Agent, policy: Any) -> Environment:
    """`env` with the learner's carry in its observations, or `env` itself if the learner has none."""
    return Carrying.around(env, agent=agent, policy=policy) if is_recurrent(agent, env.catalogue) else env


def is_recurrent(agent: Agent, catalogue: Any) -> bool:
    return jax.eval_shape(lambda: agent.initial_carry(catalogue, 1)) is not None


class Carrying(Wrapper):
    """Its state is the inner world's, and the carry."""

    agent: Agent
    policy: Any

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> State:
        return self.inner.reset(key, sessions, held_out), self.agent.initial_carry(self.catalogue, sessions)

    def observe(self, state: State) -> Observation:
        return self.inner.observe(state[0])._replace(carry=state[1])

    def step(self, key: Array, state: State, slate: Array) -> tuple[State, Step]:
        sessions, step = self.inner.step(key, state[0], slate)
        seen = Transition.of(self.observe(state), Action.plain(slate), step)
        carry = self.agent.remember(self.policy, self.catalogue, seen)
        kept = where_sessions(step.ended, self.agent.initial_carry(self.catalogue, len(slate)), carry)
        return (sessions, kept), step._replace(successor=step.successor._replace(carry=carry))

    def click_logits(self, state: State) -> Array:
        return self.inner.click_logits(state[0])

    def planner(self, state: State) -> Array | None:
        return self.inner.planner(state[0])

    def banned(self, state: State) -> Array | None:
        return self.inner.banned(state[0])
