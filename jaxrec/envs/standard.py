"""What the ports of the field's standard worlds share: they come without a training log, so one is played."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.core import tracing
from jaxrec.envs.protocol import ENVIRONMENTS, Environment, State
from jaxrec.ops.sampling import distinct

LOG_SESSIONS, LOG_STEPS = 4096, 25


class StandardWorld(Environment):
    """Its `popularity` and training histories come from uniformly random slates, as anyone's could."""

    @classmethod
    def build(cls, settings: Any) -> Self:
        """The world, with a `popularity` of zeros."""
        raise NotImplementedError

    @classmethod
    def create(cls, settings: Any) -> Self:
        world = cls.build(settings)
        popularity, _ = world._random_log()
        return world.replace(catalogue=world.catalogue.replace(popularity=popularity))

    @classmethod
    def outline(cls, settings: Any) -> Self:
        return cls.build(settings)

    def training_histories(self) -> Array:
        return self._random_log()[1]

    def _random_log(self) -> tuple[Array, Array]:
        # Runs that differ only in traced numbers share their tables, so none of theirs may shape the log.
        return _play_log(self.replace(settings=type(self.settings)(**dict(self.settings.signature()))))


def standard_worlds() -> list[str]:
    """The names of those that are registered."""
    return [name for name, kind in ENVIRONMENTS.items() if issubclass(kind, StandardWorld)]


def random_slates(env: Environment, key: Array, state: State) -> Array:
    """[B, K] distinct items or candidates, drawn uniformly. It heeds no other ban."""
    seen, catalogue = env.observe(state), env.catalogue
    choices = catalogue.candidate_count or len(catalogue.items)
    drawn = distinct(key, len(seen.user), choices, catalogue.slate_size)
    return drawn if seen.candidates is None else jnp.take_along_axis(seen.candidates, drawn, 1)


@tracing.jit
def _play_log(env: Environment) -> tuple[Array, Array]:
    """[N] each item's clicks, and [users, H] the histories at the end."""

    def play(so_far: tuple[State, Array], key: Array) -> tuple[tuple[State, Array], None]:
        (state, clicks), (choose_key, step_key) = so_far, jax.random.split(key)
        slate = random_slates(env, choose_key, state)
        state, step = env.step(step_key, state, slate)
        return (state, clicks.at[slate].add(step.clicks.astype(clicks.dtype))), None

    start = env.reset(jax.random.key(0), LOG_SESSIONS), jnp.zeros_like(env.catalogue.popularity)
    (state, clicks), _ = jax.lax.scan(play, start, jax.random.split(jax.random.key(1), LOG_STEPS))
    return clicks, env.observe(state).history
