"""Worlds that change the rewards or rules of another, and keep its ids, settings and references."""

from typing import Any, ClassVar, Self

from jax import Array

from jaxrec.core.experience import Observation, Step
from jaxrec.envs.protocol import Environment, State

WRAPPERS: dict[str, type[Wrapper]] = {}


class Wrapper(Environment):
    """Passes acting and the references on to `inner`. A subclass overrides the methods that it changes.

    It does not read or write the inner world's own logs, which know nothing of its changes.
    One that sets `name` is used as `--env NAME:WORLD`. Its own `settings` join those of that world.
    """

    registry: ClassVar[dict[str, Any]] = WRAPPERS
    wrapped: Environment
    """The inner world's tables alone. Use `inner`."""

    @classmethod
    def tables(cls, inner: Environment) -> dict[str, Any]:
        """The values of the fields that a subclass adds, built on the host. A run stores them."""
        return {}

    @classmethod
    def around(cls, inner: Environment, **tables: Any) -> Self:
        """Wraps a pure world, whose settings must hold the wrapper's too. `tables` are built if not given."""
        wrapped = inner.replace(settings=None, catalogue=None)
        return cls(inner.settings, inner.catalogue, wrapped, **(tables or cls.tables(inner)))

    @property
    def inner(self) -> Environment:
        """The wrapped world, under this run's settings."""
        return self.wrapped.replace(settings=self.settings, catalogue=self.catalogue)

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> State:
        return self.inner.reset(key, sessions, held_out)

    def observe(self, state: State) -> Observation:
        return self.inner.observe(state)

    def step(self, key: Array, state: State, slate: Array) -> tuple[State, Step]:
        return self.inner.step(key, state, slate)

    def click_logits(self, state: State) -> Array:
        return self.inner.click_logits(state)

    def chance(self, logits: Array) -> Array:
        return self.inner.chance(logits)

    def click_values(self) -> Array | None:
        return self.inner.click_values()

    def banned(self, state: State) -> Array | None:
        banned = self.inner.banned(state)
        if type(self).observe is Wrapper.observe:  # then the candidates are the inner world's
            return banned
        return self.catalogue.all_bans(self.observe(state), banned)

    def planner(self, state: State) -> Array | None:
        """The inner world's, unless this one changes what may be shown."""
        same_rules = type(self).observe is Wrapper.observe and type(self).banned is Wrapper.banned
        return self.inner.planner(state) if same_rules else None

    def training_histories(self) -> Array:
        return self.inner.training_histories()
