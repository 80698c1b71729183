"""What every learner offers to the loop, to evaluation and to `recommend`."""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.settings import Settings, setting
from jaxrec.envs.protocol import Catalogue, Observation
from jaxrec.ops.topk import best_items
lazy from jaxrec.features import Feature

AGENTS: dict[str, type[Agent]] = {}
Metrics = dict[str, Array]  # scalars; names that start with "loss" are drawn in reports


class Action(NamedTuple):
    slate: Array  # [B, K]
    vector: Array  # [B, F] the noisy preference that ranked the slate; F is 0 if there was none
    log_prob: Array  # [B] of `vector` under the policy that acted

    @classmethod
    def plain(cls, slate: Array) -> Self:
        """A slate that no vector ranked."""
        return cls(slate, jnp.zeros((len(slate), 0)), jnp.zeros(len(slate)))


class Transition(NamedTuple):
    observation: Observation
    action: Action
    clicks: Array  # [B, K] bool
    rewards: Array  # [B, K]
    left: Array  # [B] bool
    successor: Observation

    @property
    def reward(self) -> Array:
        return self.rewards.mean(-1)


class Agent(Settings):
    """A learner's settings, with its pure functions as methods. Its state is passed in and out.

    A subclass that sets `name` can be asked for by that name.
    """

    name: ClassVar[str]
    unused: ClassVar[tuple[str, ...]] = ()  # inherited settings that have no effect on this learner

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            AGENTS[cls.name] = cls

    @classmethod
    def takes(cls) -> list[str]:
        """The settings that have an effect."""
        return [name for name in cls.kinds() if name not in cls.unused]

    def flat(self, section: str) -> dict[str, Any]:
        return {f"{section}.{name}": getattr(self, name) for name in self.takes()}

    def init(self, key: Array, catalogue: Catalogue) -> Any:
        """The state before any learning."""
        raise NotImplementedError

    def act(
        self,
        key: Array,
        state: Any,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        """The exploring action."""
        raise NotImplementedError

    def update(self, state: Any, catalogue: Catalogue, batch: Transition) -> tuple[Any, Metrics]:
        raise NotImplementedError

    def check_logged(self) -> None:
        """Raises `UserError` if `update` needs more of an action than a log holds, which is its slate."""

    def policy(self, state: Any) -> Any:
        """The part of the state that `scores` needs, which is what a snapshot keeps."""
        return state

    def scores(self, policy: Any, catalogue: Catalogue, observation: Observation) -> Array:
        """[B, N] without exploration; higher is better."""
        raise NotImplementedError

    def recommend(
        self, policy: Any, catalogue: Catalogue, observation: Observation, k: int, banned: Array | None = None
    ) -> tuple[Array, Array]:
        """The greedy slates [B, k] and their scores."""
        return best_items(lambda some: self.scores(policy, catalogue, some), observation, k, banned)


class ReplayAgent(Agent):
    """Learns from a replay buffer. Other agents see each transition once, as it happens."""

    replay_size: int = setting(100_000, "Transitions kept for replay.", low=1)
    updates: int = setting(1, "Updates after each step of the sessions.", low=1)


class Contextual(Agent):
    """Reads a feature of `jaxrec.features`, which a run fits on training histories and stores."""

    context: str = setting("", "A feature to read from the history, such as svd-20, counts or entirety.")

    def feature(self, catalogue: Catalogue) -> Feature | None:
        if self.context and self.context not in catalogue.contexts:
            raise UserError(
                f"The context {self.context!r} is not fitted. Use jaxrec.training.contexts.with_contexts."
            )
        return catalogue.contexts.get(self.context)
