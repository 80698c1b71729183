"""What every learner offers to the loop, to evaluation and to `recommend`.

Shapes: B sessions, K items a slate, N items.
"""

from typing import Any, ClassVar

from jax import Array

from jaxrec.core.catalogue import Catalogue
from jaxrec.core.errors import UserError
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.core.settings import Settings, setting
from jaxrec.core.tracing import full_precision
from jaxrec.ops.topk import best_items
from jaxrec.replay import Memory, Replay
lazy from jaxrec.features import Feature

AGENTS: dict[str, type[Agent]] = {}
"""Every learner that has a `name`, by that name."""
type Metrics = dict[str, Array]  # scalars


class Agent[State](Settings):
    """A learner's settings, with its pure functions as methods. Its state is passed in and out."""

    name: ClassVar[str]
    """A subclass that sets it can be asked for by that name."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            AGENTS[cls.name] = cls

    def init(self, key: Array, catalogue: Catalogue) -> State:
        """The state before any learning."""
        raise NotImplementedError

    def act(
        self,
        key: Array,
        state: State,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        """The exploring action. Its slate must avoid `banned` [B, any], in which -1 bans nothing."""
        raise NotImplementedError

    def update(self, state: State, catalogue: Catalogue, batch: Transition) -> tuple[State, Metrics]:
        """Learns from a batch of the memory's. Returns the new state, and scalars to log."""
        raise NotImplementedError

    def scores(self, policy: Any, catalogue: Catalogue, observation: Observation) -> Array:
        """[B, N] without exploration; higher is better."""
        raise NotImplementedError

    def policy(self, state: State) -> Any:
        """The part of the state that `scores` needs, which is what a snapshot keeps. By default, all."""
        return state

    @full_precision()
    def recommend(
        self, policy: Any, catalogue: Catalogue, observation: Observation, k: int, banned: Array | None = None
    ) -> tuple[Array, Array]:
        """The greedy slates [B, k] of allowed candidates, and their scores. Every verb uses it."""
        banned = catalogue.all_bans(observation, banned)
        return best_items(lambda some: self.scores(policy, catalogue, some), observation, k, banned)

    def memory(self) -> Memory:
        """Which experience `update` gets. By default, each transition once, as it happens."""
        return Memory()

    def initial_carry(self, catalogue: Catalogue, sessions: int) -> Any:
        """What `Observation.carry` is as a session starts: arrays with a leading axis of B, or None."""
        return None

    def remember(self, policy: Any, catalogue: Catalogue, step: Transition) -> Any:
        """The carry after `step`, given the one in `step.observation`. Its action has no vector."""
        raise NotImplementedError

    def check_world(self, catalogue: Catalogue) -> None:
        """Raises `UserError` if this learner has no meaning in such a world. A grid then skips the pair."""

    def check_logged(self) -> None:
        """Raises `UserError` if learning needs more than a log holds: slates and responses, shuffled."""
        if self.memory().needs_order:
            raise UserError(f"{self.name} learns from consecutive steps, and a log's rows are shuffled.")


class ReplayAgent[State](Agent[State]):
    """A learner whose `update` gets random batches of past transitions."""

    replay_size: int = setting(100_000, "Transitions kept for replay.", low=1)
    updates: int = setting(1, "Updates in an iteration.", low=1)

    def memory(self) -> Memory:
        return Replay(self.replay_size, updates=self.updates)


class Contextual(Settings):
    """Add it to a learner's bases to read a feature of `jaxrec.features`, which a run fits and stores."""

    context: str = setting("", "A feature to read from the history, such as svd-20, counts or entirety.")

    def feature(self, catalogue: Catalogue) -> Feature | None:
        if self.context and self.context not in catalogue.contexts:
            raise UserError(
                f"The context {self.context!r} is not fitted. Use jaxrec.training.contexts.with_contexts."
            )
        return catalogue.contexts.get(self.context)
