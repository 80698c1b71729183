"""What every world offers. The loop, the learners and evaluation know nothing else about it.

Shapes: B sessions, K items a slate, H items of history, N items.
"""

import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
from jax import Array
lazy from pandas import DataFrame

from jaxrec.core.catalogue import Catalogue, Names
from jaxrec.core.errors import UserError
from jaxrec.core.experience import PADDING, Observation, Step, Transition
from jaxrec.core.settings import Settings
from jaxrec.core.trees import Tree, static
from jaxrec.ops.arrays import where_sessions

__all__ = ["PADDING", "Catalogue", "Environment", "Names", "Observation", "Step", "static", "where_sessions"]

ENVIRONMENTS: dict[str, type[Environment]] = {}
TRAINING_SAMPLE = 10_000
type State = Any  # a pytree private to the world, every leaf with a leading axis of B


class Environment(Tree):
    """A batch of simulated users. Subclasses add their tables as fields; every method is pure.

    Tables are shared by all runs of a sweep, while the floats in `settings` can differ between runs.
    """

    name: ClassVar[str]
    """A subclass that sets it can be asked for by that name."""
    registry: ClassVar[dict[str, Any]] = ENVIRONMENTS
    settings: Any
    """A `jaxrec.Settings`. Annotate this field with your own subclass, whose fields become `env.*` keys."""
    catalogue: Catalogue
    """What learners may know in advance."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            cls.registry[cls.name] = cls

    @classmethod
    def settings_type(cls) -> type[Settings]:
        """The class that `settings` is annotated with."""
        kind = typing.get_type_hints(cls)["settings"]
        return Settings if kind is Any else kind

    @classmethod
    def create(cls, settings: Any) -> Self:
        """Builds the tables, on the host."""
        raise NotImplementedError

    @classmethod
    def outline(cls, settings: Any) -> Self:
        """Tables of the shapes that `create` gives, to load stored ones into. Override it if that is slow."""
        return cls.create(settings)

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> State:
        """Starts sessions. With `held_out`, from start states that training never uses."""
        raise NotImplementedError

    def observe(self, state: State) -> Observation:
        """What a learner sees of the sessions."""
        raise NotImplementedError

    def step(self, key: Array, state: State, slate: Array) -> tuple[State, Step]:
        """Shows `slate` [B, K]. A session that ends is replaced at once by a new one."""
        raise NotImplementedError

    def click_logits(self, state: State) -> Array:
        """[B, N] scores that rise with the true click probability. Only the reference policies see them."""
        raise NotImplementedError

    def chance(self, logits: Array) -> Array:
        """The click probability that `click_logits` stands for."""
        return jax.nn.sigmoid(logits)

    def click_values(self) -> Array | None:
        """[N] what a click on each item earns, if items differ. The references weigh chances by it."""
        return None

    def banned(self, state: State) -> Array | None:
        """[B, any] items not to show now (`PADDING` bans nothing). By default, all but the candidates."""
        return self.catalogue.not_offered(self.observe(state))

    def planner(self, state: State) -> Array | None:
        """[B, K] the slates of a hand-written policy that looks ahead, if there is one: a fifth reference."""
        return None

    def training_histories(self) -> Array:
        """[users, H] what features may be fitted on: by default, a sample of training's start states."""
        return self.observe(self.reset(jax.random.key(0), TRAINING_SAMPLE)).history

    def read_log(self, path: Path) -> Transition:
        """The rows of the file that `run.log` names. If `successor` is None, each row's is the next row."""
        raise UserError("run.log needs a world with a `read_log` method, and this one has none.")

    def own_log(self, users: int, choose: Any, seed: int) -> Iterator[DataFrame] | None:
        """What `simulate` writes, if the world has a log format of its own.

        `choose` maps (world, key, state) to slates. If it is None, items are shown uniformly at random.
        """
        return None
