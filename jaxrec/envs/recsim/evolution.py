"""Interest evolution: a click costs the user time, and a document of high quality gives most of it back.

A document's kind is its topic, and its value is its hidden quality.
Shapes: B sessions, K items a slate.
"""

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.settings import setting
from jaxrec.envs.recsim.base import Documents, Outcome, RecSim, RecSimSettings, Visits, catalogue_of
from jaxrec.ops.arrays import rows
from jaxrec.ops.sampling import below
from jaxrec.ops.topk import top_k

POOR_TOPICS, GOOD_TOPICS = 14, 6
TOPICS = POOR_TOPICS + GOOD_TOPICS
QUALITY_DEVIATION = 0.1


class EvolutionSettings(RecSimSettings):
    no_click_mass: float = setting(1.0, "The weight of taking nothing, before `min_normalizer`.")
    min_normalizer: float = setting(-1.0, "Subtracted from every weight of the choice.", high=-1)
    document_quality_factor: float = setting(1.0, "Weight of quality in the time that a click gives back.")
    user_quality_factor: float = setting(0.0, "Weight of the user's interest in it.")
    user_update_alpha: float = setting(0.9 / 3.4, "Scales the time given back.")
    alpha_x_intercept: float = setting(1.0, "The size of interest that a click no longer moves.", above=0)
    alpha_y_intercept: float = setting(0.3, "How far a click moves an interest of 0.")
    min_utility: float = setting(-3.0, "Mean quality of the worst topic.")
    max_utility: float = setting(3.0, "Mean quality of the best topic.")
    video_length: float = setting(4.0, "Watch time of a click, which is its reward.", above=0)
    time_budget: float = setting(200.0, "A user's time at the start.", above=0)
    step_penalty: float = setting(0.5, "Time lost in a step without a click.", low=0)

    def check(self) -> None:
        super().check()
        if self.no_click_mass < self.min_normalizer:
            raise UserError(
                "env.no_click_mass must be at least env.min_normalizer: a weight cannot be negative."
            )


class Viewer(NamedTuple):
    interests: Array  # [B, topics] from -1 to 1
    budget: Array  # [B] hidden


class InterestEvolution(RecSim):
    """It reveals the interests. A response is the click, the watch time and the document's quality."""

    name: ClassVar[str] = "recsim/interest-evolution"
    settings: EvolutionSettings

    @classmethod
    def build(cls, settings: EvolutionSettings) -> Self:
        return cls(settings, catalogue_of(settings, np.eye(TOPICS), features=TOPICS, responses=3))

    def new_users(self, key: Array, sessions: int) -> Viewer:
        interests = jax.random.uniform(key, (sessions, TOPICS), jnp.float32, -1, 1)
        return Viewer(interests, jnp.full(sessions, self.settings.time_budget, jnp.float32))

    def new_documents(self, key: Array, shape: tuple[int, int]) -> Documents:
        topic_key, quality_key = jax.random.split(key)
        topic, noise = below(topic_key, shape, TOPICS), jax.random.normal(quality_key, shape, jnp.float32)
        return Documents(topic, rows(self.typical_values(), topic) + QUALITY_DEVIATION * noise)

    def typical_values(self) -> Array:
        poor = jnp.linspace(self.settings.min_utility, 0, POOR_TOPICS, dtype=jnp.float32)
        return jnp.append(poor, jnp.linspace(0, self.settings.max_utility, GOOD_TOPICS, dtype=jnp.float32))

    def appeal(self, user: Viewer, documents: Documents) -> Array:
        return jnp.take_along_axis(user.interests, documents.kind, 1, mode="clip")

    def chance(self, logits: Array) -> Array:
        """If shown alone."""
        return self._shares(logits[..., None])[..., 0]

    def choice_chances(self, user: Viewer, shown: Documents) -> Array:
        return self._shares(self.appeal(user, shown))

    def draw_noise(self, key: Array, sessions: int) -> Array:
        return jax.random.uniform(key, (sessions,), jnp.float32)

    def respond(self, user: Viewer, shown: Documents, clicks: Array, noise: Array) -> Outcome:
        settings, clicked = self.settings, clicks.any(1)
        topic, quality, interest = ((x * clicks).sum(1) for x in (*shown, self.appeal(user, shown)))
        # The package's step is not symmetric about 0, and is not the one that the SlateQ paper prints.
        change = (
            settings.alpha_y_intercept * (1 - abs(interest) / settings.alpha_x_intercept) * (1 - interest)
        )
        moved = jnp.clip(interest + jnp.where(noise < (interest + 1) / 2, change, -change), -1, 1)
        touched = clicked[:, None] & (topic[:, None] == jnp.arange(TOPICS))

        watched = jnp.minimum(user.budget, settings.video_length)
        utility = settings.user_quality_factor * (interest - settings.min_normalizer)
        utility += settings.document_quality_factor * quality
        # Subtracting first leaves exactly 0 of a small budget, so the quality's sign decides who leaves.
        refunded = (user.budget - watched) + settings.user_update_alpha * watched * utility
        budget = jnp.where(clicked, refunded, user.budget - settings.step_penalty)
        rewards = clicks * watched[:, None]
        return Outcome(
            user=Viewer(jnp.where(touched, moved[:, None], user.interests), budget),
            rewards=rewards,
            responses=jnp.stack([clicks, rewards, shown.value], -1, dtype=jnp.float32),
            left=budget <= 0,
        )

    def revealed(self, state: Visits) -> Array:
        return state.user.interests

    def planner(self, state: Visits) -> Array:
        """The documents of highest hidden quality."""
        best = top_k(state.offered.value, self.settings.slate_size)
        return best * self.kinds + jnp.take_along_axis(state.offered.kind, best, 1)

    def _shares(self, interests: Array) -> Array:
        """The choice is in proportion to interest, and is not a softmax."""
        weights = interests - self.settings.min_normalizer
        nothing = self.settings.no_click_mass - self.settings.min_normalizer
        return weights / jnp.maximum(nothing + weights.sum(-1, keepdims=True), 1e-30)
