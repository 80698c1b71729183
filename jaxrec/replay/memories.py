"""Memories: which experience a learner learns from, and when. `Agent.memory` returns one.

A memory holds only sizes and numbers. What it stores lives in the run's state, as `stored`.
Shapes: B sessions, T steps of a rollout.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Transition
from jaxrec.ops.arrays import length, where_sessions
from jaxrec.ops.sampling import distinct
from jaxrec.replay import ring


@dataclasses.dataclass(frozen=True, kw_only=True)
class Memory:
    """Keeps nothing: an update gets the B transitions that have just happened."""

    updates: int = 1
    """Updates in an iteration."""

    @property
    def rollout(self) -> int | None:
        """T if an iteration plays T steps and `fresh` has leading axes [T, B]; None for one step."""
        return None

    @property
    def needs_order(self) -> bool:
        """Whether each session's transitions must arrive in turn, which the shuffled rows of a log do not."""
        return self.rollout is not None

    def init(self, catalogue: Catalogue, fresh: Transition) -> Any:
        """What is stored before any step. `fresh` gives the shapes of an iteration's transitions."""
        return None

    def add(self, stored: Any, catalogue: Catalogue, fresh: Transition, iteration: Array | int) -> Any:
        """What is stored after the iteration numbered `iteration` (from 0)."""
        return stored

    def sample(
        self,
        key: Array,
        stored: Any,
        catalogue: Catalogue,
        fresh: Transition,
        iteration: Array | int,
        size: int,
    ) -> Transition:
        """The batch of one update. `size` is the run's `batch`."""
        return fresh


@dataclasses.dataclass(frozen=True)
class Rollout(Memory):
    """For on-policy learners: an iteration plays `steps` steps, and each update gets all [T, B] of them."""

    steps: int
    """T"""

    @property
    def rollout(self) -> int:
        return self.steps


class Minibatches(Rollout):
    """A rollout of which each update gets some whole sessions: about `run.batch` transitions in all."""

    def sample(
        self,
        key: Array,
        stored: Any,
        catalogue: Catalogue,
        fresh: Transition,
        iteration: Array | int,
        size: int,
    ) -> Transition:
        sessions = fresh.left.shape[1]
        chosen = distinct(key, 1, sessions, min(max(size // self.steps, 1), sessions))[0]
        return jax.tree.map(lambda x: jnp.take(x, chosen, 1, mode="clip"), fresh)


@dataclasses.dataclass(frozen=True)
class Replay(Memory):
    """Uniform draws from the latest `capacity` transitions."""

    capacity: int
    """Rounded down to a multiple of B."""

    def init(self, catalogue: Catalogue, fresh: Transition) -> ring.Buffer:
        return ring.empty(_narrow(fresh, catalogue), self.capacity)

    def add(
        self, stored: ring.Buffer, catalogue: Catalogue, fresh: Transition, iteration: Array | int
    ) -> ring.Buffer:
        return ring.add(stored, _narrow(fresh, catalogue), iteration)

    def sample(
        self,
        key: Array,
        stored: ring.Buffer,
        catalogue: Catalogue,
        fresh: Transition,
        iteration: Array | int,
        size: int,
    ) -> Transition:
        filled = ring.filled(stored, iteration + 1, length(fresh))
        chosen = jax.random.randint(key, (size,), 0, filled, jnp.int32)
        batch = self.read(stored, _narrow(fresh, catalogue), chosen, iteration)
        before, after = (
            seen._replace(history=seen.history.astype(fresh.observation.history.dtype))
            for seen in (batch.observation, batch.successor)
        )
        return batch._replace(observation=before, successor=after)

    def read(
        self, stored: ring.Buffer, like: Transition, chosen: Array, iteration: Array | int
    ) -> Transition:
        """The transitions that start at the rows numbered `chosen`."""
        return ring.read(stored, like, chosen)


@dataclasses.dataclass(frozen=True)
class NStepReplay(Replay):
    """Joins each drawn transition with those that followed it, up to `steps` in all.

    `reward` becomes their sum, discounted by `gamma`, and `successor` the observation after the last. Fewer
    are joined where the session ended or has not got that far. `clicks` and `rewards` stay the first step's.
    """

    steps: int
    """The n of n-step targets."""
    gamma: Array | float
    """The learner's discount."""

    @property
    def needs_order(self) -> bool:
        return True

    def read(
        self, stored: ring.Buffer, like: Transition, chosen: Array, iteration: Array | int
    ) -> Transition:
        # A session writes to the same place of each batch, so its next step lies one batch further on.
        sessions, capacity = length(like), length(stored)
        written_since = (iteration - chosen // sessions) % (capacity // sessions)
        joined = ring.read(stored, like, chosen)
        joined = joined._replace(own_reward=joined.reward, span=jnp.ones(len(chosen), jnp.int32))
        for ahead in range(1, self.steps):
            following = ring.read(stored, like, (chosen + ahead * sessions) % capacity)
            longer = joined._replace(
                own_reward=joined.reward + self.gamma**ahead * following.reward,
                span=jnp.full(len(chosen), ahead + 1, jnp.int32),
                successor=following.successor,
                left=following.left,
                timed_out=following.timed_out,
            )
            joined = where_sessions(~joined.ended & (ahead <= written_since), longer, joined)
        return joined


def _narrow(transition: Transition, catalogue: Catalogue) -> Transition:
    """Histories are most of a replay row, and 16 bits hold the items of most catalogues."""
    if len(catalogue.items) > jnp.iinfo(jnp.int16).max:
        return transition
    before, after = (
        seen._replace(history=seen.history.astype(jnp.int16))
        for seen in (transition.observation, transition.successor)
    )
    return transition._replace(observation=before, successor=after)
