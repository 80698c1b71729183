"""What a learner may know of a world in advance.

Shapes: N items of F features, U users of G features, B sessions.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.experience import PADDING, Observation
from jaxrec.core.trees import Tree, static


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Names:
    """The ids that people use, as text, by item and user number."""

    items: Sequence[str]
    """[N]"""
    titles: Sequence[str]
    """[N], empty where an item has none."""
    users: Sequence[str]
    """[U]"""

    # JAX compares static fields at every call of a program, which must not take a pass over all ids.
    def __hash__(self) -> int:
        return self._digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Names) and self._digest == other._digest

    @functools.cached_property
    def _digest(self) -> int:
        return hash((tuple(self.items), tuple(self.titles), tuple(self.users)))


class Catalogue(Tree):
    """Features of items and users, and the shapes of observations. It holds no model of clicks."""

    items: Array
    """[N, F] float32. Columns have about unit variance, and the most telling come first."""
    users: Array
    """[U, G] float32; one row of zeros where users are anonymous."""
    popularity: Array
    """[N] float32: how often the training log chose each item."""
    slate_size: int = static()
    history_length: int = static()
    feature_count: int = static(default=0, kw_only=True)
    """The width of `Observation.features`, or 0 if the world reveals none."""
    candidate_count: int = static(default=0, kw_only=True)
    """The width of `Observation.candidates`, or 0 if every item is on offer."""
    response_count: int = static(default=0, kw_only=True)
    """The numbers for each slate position in `Observation.responses`, or 0 if there are none."""
    topic_count: int = static(default=0, kw_only=True)
    """If not 0, `Observation.features` and a row of `items` are blocks of one number for each topic."""
    topics: Array | None = dataclasses.field(default=None, kw_only=True)
    """[N] int32: each item's topic, with a `topic_count`."""
    clicks: str = static(default="independent", kw_only=True)
    """What a click depends on: its item alone ("independent"), also its place and the rest of the slate
    ("by_position"), or a choice of at most one item ("single")."""
    tastes: bool = static(default=False, kw_only=True)
    """Whether a row of `users` ends with the direction [F] of the items that its user likes."""
    vectors: Array | None = dataclasses.field(default=None, kw_only=True)
    """[N, any] where learned item vectors start, if not at `items`."""
    names: Names | None = static(default=None, kw_only=True)
    """Ids and titles. Without them, an item's id is its number."""
    contexts: dict[str, Any] = dataclasses.field(default_factory=dict, kw_only=True)
    """Fitted features of `jaxrec.features`, by name."""

    def profiles(self, observation: Observation) -> Array:
        """[B, G] the users' rows."""
        return jnp.take(self.users, observation.user, axis=0, mode="clip")

    def blank(self, sessions: int) -> Observation:
        """An observation of this world's shapes, for creating weights."""

        def zeros(*shape: int, dtype: Any = jnp.int32) -> Any:
            return jnp.zeros((sessions, *shape), dtype) if all(shape) else None

        return Observation(
            user=zeros(),
            history=jnp.zeros((sessions, self.history_length), jnp.int32),
            features=zeros(self.feature_count, dtype=jnp.float32),
            candidates=zeros(self.candidate_count),
            responses=zeros(self.slate_size, self.response_count, dtype=jnp.float32),
        )

    def not_offered(self, observation: Observation) -> Array | None:
        """[B, N] the items that are no candidates, and `PADDING` for the rest. None if all are on offer."""
        if observation.candidates is None:
            return None
        sessions, items = len(observation.user), len(self.items)
        everything = jnp.broadcast_to(jnp.arange(items, dtype=jnp.int32), (sessions, items))
        offered = everything.at[jnp.arange(sessions)[:, None], observation.candidates]
        return offered.set(PADDING, mode="drop", wrap_negative_indices=False)

    def all_bans(self, observation: Observation, banned: Array | None) -> Array | None:
        """[B, any] the items that are no candidates, and those in `banned` [B, any]."""
        parts = [part for part in (self.not_offered(observation), banned) if part is not None]
        return jnp.concatenate(parts, 1) if parts else None

    def further_bans(self, observation: Observation, banned: Array | None) -> Array | None:
        """What `all_bans` needs to give `banned` back: with candidates, only [B, C] instead of [B, N]."""
        if banned is None or observation.candidates is None:
            return banned
        listed = jax.vmap(jnp.isin)(observation.candidates, banned)
        return jnp.where(listed, observation.candidates, PADDING)

    def ids(self) -> Names:
        """`names`, or else the numbers as text."""
        if self.names is None:
            items, users = ([str(n) for n in range(len(table))] for table in (self.items, self.users))
            return Names(items, [""] * len(items), users)
        if (len(self.names.items), len(self.names.users)) != (len(self.items), len(self.users)):
            raise UserError("The catalogue's names do not match its items and users. Replace them together.")
        return self.names
