"""RecSim's common loop: the user responds and changes, and then new documents are drawn.

Documents are new in each step, while a catalogue is fixed. So an item is a kind of document in one of the
candidate slots, numbered slot × kinds + kind. Two candidates of one kind are then two items.
Shapes: B sessions, C candidates, K items a slate, R numbers a response, F item features.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.settings import Settings, setting
from jaxrec.envs.protocol import PADDING, Catalogue, Observation, Step, where_sessions
from jaxrec.envs.standard import StandardWorld
from jaxrec.ops.arrays import append_clicks
from jaxrec.ops.sampling import one_of

HISTORY_LENGTH = 10
LEVELS = 32  # kinds that a continuous attribute is cut into. The dynamics use its exact value.


class RecSimSettings(Settings):
    changeable = ("resample_documents", "seed", "max_steps_per_episode", "time_budget")

    num_candidates: int = setting(10, "Documents on offer in a step.", low=1, high=1000)
    slate_size: int = setting(3, "Documents shown in a step.", low=1, high=100)
    resample_documents: bool = setting(True, "If false, one set of documents serves every step.")
    seed: int = setting(0, "Draws that one set.", low=0)
    max_steps_per_episode: int = setting(27_000, "Steps after which a session is cut short.", low=1)

    def check(self) -> None:
        if self.slate_size > self.num_candidates:
            raise UserError("env.slate_size must be at most env.num_candidates.")


class Documents(NamedTuple):
    kind: Array  # [B, any] int32
    value: Array  # [B, any] its quality, or its clickbait score


class Outcome(NamedTuple):
    """What a response does to B users."""

    user: Any
    rewards: Array  # [B, K]
    responses: Array  # [B, K, R]
    left: Array  # [B]


class Visits(NamedTuple):
    user: Any
    offered: Documents  # [B, C]
    responses: Array  # [B, K, R]
    history: Array  # [B, H] the clicked items
    depth: Array  # [B] steps so far


class RecSim(StandardWorld):
    """A subclass gives its users, its documents, and how they meet."""

    settings: RecSimSettings

    def new_users(self, key: Array, sessions: int) -> Any:
        raise NotImplementedError

    def new_documents(self, key: Array, shape: tuple[int, int]) -> Documents:
        raise NotImplementedError

    def typical_values(self) -> Array:
        """[kinds] the value of a middling document of each kind."""
        raise NotImplementedError

    def appeal(self, user: Any, documents: Documents) -> Array:
        """[B, any] scores that rise with each document's expected reward now."""
        raise NotImplementedError

    def choice_chances(self, user: Any, shown: Documents) -> Array:
        """[B, K] the chance that each is the one taken. What is left is the chance of taking none."""
        raise NotImplementedError

    def draw_noise(self, key: Array, sessions: int) -> Any:
        """The randomness that `respond` needs."""
        return None

    def respond(self, user: Any, shown: Documents, clicks: Array, noise: Any) -> Outcome:
        raise NotImplementedError

    def revealed(self, state: Visits) -> Array:
        """`Observation.features`: by default, the candidates' exact values."""
        return state.offered.value

    @property
    def kinds(self) -> int:
        return len(self.catalogue.items) // self.settings.num_candidates

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> Visits:
        """Every user is a fresh draw, so `held_out` only selects another random stream."""
        user_key, offer_key = jax.random.split(jax.random.fold_in(key, held_out))
        return self._arrivals(user_key, self._offer(offer_key, sessions))

    def observe(self, state: Visits) -> Observation:
        candidates = jnp.arange(self.settings.num_candidates, dtype=jnp.int32) * self.kinds
        nobody = jnp.zeros_like(state.depth)
        return Observation(
            nobody, state.history, self.revealed(state), candidates + state.offered.kind, state.responses
        )

    def step(self, key: Array, state: Visits, slate: Array) -> tuple[Visits, Step]:
        keys, sessions = jax.random.split(key, 4), len(slate)
        shown = jax.tree.map(
            lambda x: jnp.take_along_axis(x, slate // self.kinds, 1, mode="clip"), state.offered
        )
        chances = self.choice_chances(state.user, shown)
        clicks = one_of(jax.random.uniform(keys[0], (sessions,), jnp.float32), chances)
        user, rewards, responses, left = self.respond(
            state.user, shown, clicks, self.draw_noise(keys[1], sessions)
        )
        offered, history = self._offer(keys[2], sessions), append_clicks(state.history, slate, clicks)
        going_on = Visits(user, offered, responses, history, state.depth + 1)
        timed_out = ~left & (going_on.depth >= self.settings.max_steps_per_episode)
        step = Step(self.observe(going_on), clicks, rewards, chances, left, timed_out).summed()
        return where_sessions(step.ended, self._arrivals(keys[3], offered), going_on), step

    def click_logits(self, state: Visits) -> Array:
        """A candidate's own appeal, and for any other item that of a middling document of its kind."""
        kinds, shape = jnp.arange(self.kinds), (len(state.depth), self.kinds)
        typical = Documents(jnp.broadcast_to(kinds, shape), jnp.broadcast_to(self.typical_values(), shape))
        exact = self.appeal(state.user, state.offered)[:, :, None]
        appeal = jnp.where(
            state.offered.kind[:, :, None] == kinds, exact, self.appeal(state.user, typical)[:, None]
        )
        return appeal.reshape(shape[0], -1)

    def _offer(self, key: Array, sessions: int) -> Documents:
        count = self.settings.num_candidates
        if self.settings.resample_documents:
            return self.new_documents(key, (sessions, count))
        fixed = self.new_documents(jax.random.key(self.settings.seed), (1, count))
        return jax.tree.map(lambda x: jnp.broadcast_to(x, (sessions, count)), fixed)

    def _arrivals(self, key: Array, offered: Documents) -> Visits:
        sessions, catalogue = len(offered.kind), self.catalogue
        return Visits(
            user=self.new_users(key, sessions),
            offered=offered,
            responses=jnp.zeros((sessions, catalogue.slate_size, catalogue.response_count), jnp.float32),
            history=jnp.full((sessions, HISTORY_LENGTH), PADDING, jnp.int32),
            depth=jnp.zeros(sessions, jnp.int32),
        )


def catalogue_of(settings: RecSimSettings, kinds: np.ndarray, features: int, responses: int) -> Catalogue:
    """`kinds` [kinds, F] is what the package shows of a document of each kind."""
    spread = kinds.std(0)
    items = np.tile((kinds - kinds.mean(0)) / np.where(spread > 0, spread, 1), (settings.num_candidates, 1))
    return Catalogue(
        items=jnp.asarray(items, jnp.float32),
        users=jnp.zeros((1, 1), jnp.float32),
        popularity=jnp.zeros(len(items), jnp.float32),
        slate_size=settings.slate_size,
        history_length=HISTORY_LENGTH,
        feature_count=features,
        candidate_count=settings.num_candidates,
        response_count=responses,
        clicks="single",
    )
