"""What every environment offers. The loop, the agents and evaluation know nothing else about it.

Shapes: B sessions, K items a slate, H items of history, N items, U users.
"""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

ENVIRONMENTS: dict[str, type[Environment]] = {}
PADDING = -1
TRAINING_SAMPLE = 10_000
State = Any  # a pytree private to the environment, every leaf with a leading axis of B


class Observation(NamedTuple):
    user: Array  # [B] int32, a row of `Catalogue.users`
    history: Array  # [B, H] item numbers, oldest first, padded on the left with PADDING


class Step(NamedTuple):
    """What happened when a slate was shown."""

    successor: Observation  # the same session's next observation, even if the session has ended
    clicks: Array  # [B, K] bool
    rewards: Array  # [B, K] each item's reward; the step's reward is their mean
    chances: Array  # [B, K] true click probabilities: for metrics, never shown to an agent
    left: Array  # [B] bool: the user left, so the future is worth nothing
    timed_out: Array  # [B] bool: a step limit ended the session, so values still bootstrap

    @property
    def ended(self) -> Array:
        return self.left | self.timed_out


class Catalogue(struct.PyTreeNode):
    """All that an agent may know in advance: features, but no click model."""

    items: Array  # [N, F] float32, columns of about unit variance, the most telling first
    users: Array  # [U, G] float32; one row of zeros where users are anonymous
    popularity: Array  # [N] float32: how often the training log chose each item
    slate_size: int = struct.field(pytree_node=False)
    history_length: int = struct.field(pytree_node=False)
    # Whether a profile ends with the direction [F] of the items that its user likes.
    tastes: bool = struct.field(pytree_node=False, default=False, kw_only=True)
    contexts: dict[str, Any] = struct.field(default_factory=dict, kw_only=True)  # fitted features, by name

    def profiles(self, observation: Observation) -> Array:
        """[B, G]"""
        return jnp.take(self.users, observation.user, axis=0, mode="clip")


class Environment(struct.PyTreeNode):
    """A batch of simulated users. Subclasses add their tables as fields; every method is pure.

    Tables are shared by all runs of a sweep, while the floats in `settings` can differ between runs.
    """

    name: ClassVar[str]  # a subclass that sets it can be asked for by that name
    suggested: ClassVar[dict[str, dict[str, Any]]] = {}  # by learner: settings that replace its defaults here
    settings: Any  # a `jaxrec.core.settings.Settings`
    catalogue: Catalogue

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            ENVIRONMENTS[cls.name] = cls

    @classmethod
    def create(cls, settings: Any) -> Self:
        """Builds the tables on the host. The annotation of the `settings` field gives their class."""
        raise NotImplementedError

    @classmethod
    def outline(cls, settings: Any) -> Self:
        """Tables of the shapes that `create` gives, to load stored ones into. Override it if that is slow."""
        return cls.create(settings)

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> State:
        """Starts sessions. With `held_out`, from start states that training never uses."""
        raise NotImplementedError

    def observe(self, state: State) -> Observation:
        raise NotImplementedError

    def step(self, key: Array, state: State, slate: Array) -> tuple[State, Step]:
        """Shows `slate` [B, K]. A session that ends is replaced at once by a new one."""
        raise NotImplementedError

    def click_logits(self, state: State) -> Array:
        """[B, N] privileged scores that rise with the true click probability, for the references."""
        raise NotImplementedError

    def chance(self, logits: Array) -> Array:
        """The click probability that `click_logits` stands for."""
        return jax.nn.sigmoid(logits)

    def banned(self, state: State) -> Array | None:
        """[B, any] items that a policy should not show now (PADDING bans nothing), if there are any."""
        return None

    def training_histories(self) -> Array:
        """[U, H] what features may be fitted on: by default, a sample of training's start states."""
        return self.observe(self.reset(jax.random.key(0), TRAINING_SAMPLE)).history


def where_sessions(chosen: Array, new: State, old: State) -> State:
    """Takes the sessions marked in `chosen` [B] from `new`, and the others from `old`."""
    return jax.tree.map(lambda a, b: jnp.where(chosen.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, old)
