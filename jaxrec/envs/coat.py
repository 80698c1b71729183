"""EasyRL4Rec's CoatEnv (Yu et al., 2024): an item earns its rating, and monotony ends the session.

Shapes: B sessions, U users, N items.
"""

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.settings import Settings, setting
from jaxrec.envs.protocol import PADDING, Catalogue, Observation, Step, where_sessions
from jaxrec.envs.standard import StandardWorld
from jaxrec.ops.arrays import rows
from jaxrec.ops.sampling import below
from jaxrec.ops.topk import top_k, without
lazy from jaxrec.data.coat import completed_ratings

USERS, ITEMS = 290, 300
HISTORY_LENGTH = 10
CODE_WIDTH = 32
LIKED = 3  # the package has no clicks. A rating of at least this stands for one.


class CoatSettings(Settings):
    changeable = ("num_leave_compute", "max_turn", "random_init", "remove_recommended", "force_length")

    path: str = setting("", "coat_pseudoGT_ratingM.ascii, or its folder. By default it is downloaded.")
    num_leave_compute: int = setting(7, "Recent items that the next is compared with.", low=1, high=1000)
    leave_threshold: float = setting(6.0, "The user leaves if it is nearer than this to one of them.", low=0)
    max_turn: int = setting(30, "Steps in a session, at most.", low=1, high=10**6)
    random_init: bool = setting(True, "A session's history starts with a random item, which was never shown.")
    remove_recommended: bool = setting(False, "Ban the items that this session has shown.")
    force_length: int = setting(0, "If not 0, every session has this many steps and nobody leaves.", low=0)

    @property
    def length(self) -> int:
        return self.force_length or self.max_turn

    def check(self) -> None:
        if self.remove_recommended and self.length > ITEMS:
            raise UserError(f"With env.remove_recommended a session cannot be longer than {ITEMS} steps.")


class Sessions(NamedTuple):
    user: Array  # [B]
    turn: Array  # [B] steps so far
    shown: Array  # [B, enough] the latest items, oldest first, after any random first one


class Coat(StandardWorld):
    """The package shows only ids, so an item's features are a random code. A history is of shown items."""

    name: ClassVar[str] = "coat"
    settings: CoatSettings
    ratings: Array  # [U, N]
    distances: Array  # [N, N] squared, between columns of `ratings`: whole numbers, which compare exactly

    @classmethod
    def build(cls, settings: CoatSettings, ratings: np.ndarray | None = None) -> Self:
        ratings = completed_ratings(settings.path, (USERS, ITEMS)) if ratings is None else ratings
        products = ratings.T @ ratings
        distances = products.diagonal() + products.diagonal()[:, None] - 2 * products
        codes = np.random.default_rng(0).standard_normal((ITEMS, CODE_WIDTH), np.float32)
        nothing = jnp.zeros((USERS, 1), jnp.float32), jnp.zeros(ITEMS, jnp.float32)
        catalogue = Catalogue(jnp.asarray(codes), *nothing, slate_size=1, history_length=HISTORY_LENGTH)
        return cls(
            settings, catalogue, jnp.asarray(ratings, jnp.float32), jnp.asarray(distances, jnp.float32)
        )

    @classmethod
    def outline(cls, settings: CoatSettings) -> Self:
        return cls.build(settings, np.zeros((USERS, ITEMS)))

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> Sessions:
        """Training and evaluation have the same users, so `held_out` only selects another random stream."""
        settings = self.settings
        user, item = jnp.divmod(below(jax.random.fold_in(key, held_out), (sessions,), USERS * ITEMS), ITEMS)
        kept = max(HISTORY_LENGTH, settings.num_leave_compute, settings.length * settings.remove_recommended)
        last = (jnp.arange(kept) == kept - 1) & settings.random_init
        return Sessions(user, jnp.zeros_like(user), jnp.where(last, item[:, None], PADDING))

    def observe(self, state: Sessions) -> Observation:
        return Observation(state.user, state.shown[:, -HISTORY_LENGTH:])

    def step(self, key: Array, state: Sessions, slate: Array) -> tuple[Sessions, Step]:
        settings, turn, window = self.settings, state.turn, self.settings.num_leave_compute
        # A negative index in the package's slice shortens the window in the steps just before it is full.
        compared = self._latest(
            state, window, jnp.where(turn < window, jnp.minimum(turn, window - turn), window)
        )
        near = self._too_near(rows(self.distances.ravel(), slate * ITEMS + compared)) & (compared != PADDING)
        left = (near.any(1) & (not settings.force_length)) | (turn + 1 >= settings.length)
        rating = rows(self.ratings.ravel(), state.user[:, None] * ITEMS + slate)
        going_on = Sessions(state.user, turn + 1, jnp.hstack([state.shown[:, 1:], slate], dtype=jnp.int32))
        liked = rating >= LIKED
        step = Step(self.observe(going_on), liked, rating, liked.astype(jnp.float32), left, left & False)
        return where_sessions(left, self.reset(key, len(slate)), going_on), step

    def click_logits(self, state: Sessions) -> Array:
        return rows(self.ratings, state.user) - LIKED

    def chance(self, logits: Array) -> Array:
        return (logits >= 0).astype(jnp.float32)

    def banned(self, state: Sessions) -> Array | None:
        return (
            self._latest(state, self.settings.length, state.turn)
            if self.settings.remove_recommended
            else None
        )

    def planner(self, state: Sessions) -> Array:
        """The user's best item, by the hidden ratings, that is far enough from the recent ones."""
        recent = self._latest(state, self.settings.num_leave_compute, state.turn)
        near = (self._too_near(rows(self.distances, recent)) & (recent != PADDING)[..., None]).any(1)
        # Ratings often tie, and then the lowest number wins.
        scores = self.click_logits(state) - 10 * near - jnp.arange(ITEMS) / ITEMS
        return top_k(without(scores, self.banned(state)), 1)

    def _too_near(self, squared: Array) -> Array:
        return squared < self.settings.leave_threshold**2

    def _latest(self, state: Sessions, width: int, count: Array) -> Array:
        """[B, width] the last `count` [B] items, padded on the left."""
        return jnp.where(jnp.arange(width, 0, -1) <= count[:, None], state.shown[:, -width:], PADDING)
