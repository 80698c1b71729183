"""Long-term satisfaction: clickbait engages now, and lowers the satisfaction that scales all engagement.

A document's value is its clickbait score, from 0 ("kale") to 1 ("chocolate").
Shapes: B sessions, K items a slate.
"""

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.settings import setting
from jaxrec.envs.recsim.base import LEVELS, Documents, Outcome, RecSim, RecSimSettings, catalogue_of

MOST_OBSERVED = 100.0  # of engagement; the reward is not cut
MIDPOINTS = (np.arange(LEVELS) + 0.5) / LEVELS


class SatisfactionSettings(RecSimSettings):
    memory_discount: float = setting(0.7, "The share of past exposure that a step keeps.", low=0)
    sensitivity: float = setting(0.01, "How much exposure moves satisfaction. At 0.01 clickbait always wins.")
    innovation_stddev: float = setting(0.05, "Noise in the exposure.", low=0)
    choc_mean: float = setting(5.0, "Mean log engagement with pure clickbait, at full satisfaction.")
    choc_stddev: float = setting(1.0, "Its standard deviation.", low=0)
    kale_mean: float = setting(4.0, "Mean log engagement with no clickbait, at full satisfaction.")
    kale_stddev: float = setting(1.0, "Its standard deviation.", low=0)
    time_budget: int = setting(60, "Steps in a session.", low=1)

    def check(self) -> None:
        super().check()
        if self.memory_discount >= 1:
            raise UserError("env.memory_discount must be below 1.")


class Reader(NamedTuple):
    exposure: Array  # [B] the net positive exposure, hidden
    budget: Array  # [B] steps to go


class LongTermSatisfaction(RecSim):
    """The user always takes the first document. A response is the click and the engagement."""

    name: ClassVar[str] = "recsim/long-term-satisfaction"
    settings: SatisfactionSettings

    @classmethod
    def build(cls, settings: SatisfactionSettings) -> Self:
        return cls(settings, catalogue_of(settings, MIDPOINTS[:, None], settings.num_candidates, responses=2))

    def new_users(self, key: Array, sessions: int) -> Reader:
        exposure = (jax.random.uniform(key, (sessions,), jnp.float32) - 0.5) / (
            1 - self.settings.memory_discount
        )
        return Reader(exposure, jnp.full(sessions, self.settings.time_budget, jnp.int32))

    def new_documents(self, key: Array, shape: tuple[int, int]) -> Documents:
        clickbait = jax.random.uniform(key, shape, jnp.float32)
        return Documents((clickbait * LEVELS).astype(jnp.int32), clickbait)

    def typical_values(self) -> Array:
        return jnp.asarray(MIDPOINTS, jnp.float32)

    def appeal(self, user: Reader, documents: Documents) -> Array:
        """The clickbait score, which is the best for now unless the settings make kale engage more."""
        return documents.value

    def log_engagement(self, user: Reader, clickbait: Array) -> tuple[Array, Array]:
        """Its mean and standard deviation for `clickbait` [B, any]."""
        settings = self.settings
        satisfaction = jax.nn.sigmoid(settings.sensitivity * user.exposure)[:, None]
        mean = satisfaction * (clickbait * settings.choc_mean + (1 - clickbait) * settings.kale_mean)
        return mean, clickbait * settings.choc_stddev + (1 - clickbait) * settings.kale_stddev

    def choice_chances(self, user: Reader, shown: Documents) -> Array:
        return jnp.zeros_like(shown.value).at[:, 0].set(1)

    def draw_noise(self, key: Array, sessions: int) -> Array:
        return jax.random.normal(key, (2, sessions), jnp.float32)

    def respond(self, user: Reader, shown: Documents, clicks: Array, noise: Array) -> Outcome:
        settings, clickbait = self.settings, shown.value[:, :1]
        mean, deviation = self.log_engagement(user, clickbait)
        rewards = clicks * jnp.exp(mean + deviation * noise[0, :, None])
        exposure = settings.memory_discount * user.exposure - 2 * (clickbait[:, 0] - 0.5)
        return Outcome(
            user=Reader(exposure + settings.innovation_stddev * noise[1], user.budget - 1),
            rewards=rewards,
            responses=jnp.stack([clicks, jnp.minimum(rewards, MOST_OBSERVED)], -1, dtype=jnp.float32),
            left=user.budget <= 1,
        )
