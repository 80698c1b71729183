"""Interest exploration: a user's affinity for each topic is hidden, and never changes.

A document's value is its quality. Its kind is its topic and the level of that quality within the topic.
Shapes: B sessions, K items a slate, T topics.
"""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr, ndtri

from jaxrec.core.errors import UserError
from jaxrec.core.settings import setting
from jaxrec.envs.recsim.base import LEVELS, Documents, Outcome, RecSim, RecSimSettings, catalogue_of
from jaxrec.ops.arrays import rows

type Row = tuple[float, ...]


class ExplorationSettings(RecSimSettings):
    slate_size: int = 2
    max_steps_per_episode: int = 100
    no_click_mass: float = setting(5.0, "The logit of taking nothing.")
    user_type_distribution: tuple[float, ...] = setting((0.3, 0.7), "The share of each type of user.", low=0)
    user_document_mean_affinity_matrix: tuple[tuple[float, ...], ...] = setting(
        ((0.1, 0.7), (0.7, 0.1)), "Mean log affinity, with a row for each type and a column for each topic."
    )
    user_document_stddev_affinity_matrix: tuple[tuple[float, ...], ...] = setting(
        ((0.1, 0.1), (0.1, 0.1)), "Its standard deviation.", low=0
    )
    topic_distribution: tuple[float, ...] = setting((0.2, 0.8), "The share of each topic.", low=0)
    topic_quality_mean: tuple[float, ...] = setting((0.8, 0.2), "Mean log quality of each topic.")
    topic_quality_stddev: tuple[float, ...] = setting((0.1, 0.1), "Its standard deviation.", low=0)

    def check(self) -> None:
        super().check()
        types, topics = len(self.user_type_distribution), len(self.topic_distribution)
        for name in ("user_type_distribution", "topic_distribution"):
            if abs(sum(getattr(self, name)) - 1) > 1e-6:
                raise UserError(f"env.{name} must add up to 1.")
        for name in ("topic_quality_mean", "topic_quality_stddev"):
            if len(getattr(self, name)) != topics:
                raise UserError(f"env.{name} needs a number for each of the {topics} topics.")
        for name in ("user_document_mean_affinity_matrix", "user_document_stddev_affinity_matrix"):
            if [len(row) for row in getattr(self, name)] != [topics] * types:
                raise UserError(
                    f"env.{name} needs {types} rows (types of user) of {topics} numbers (topics)."
                )


class InterestExploration(RecSim):
    """A user is [B, T] affinities. A response is the click and the document's quality."""

    name: ClassVar[str] = "recsim/interest-exploration"
    settings: ExplorationSettings

    @classmethod
    def build(cls, settings: ExplorationSettings) -> Self:
        topics = np.eye(len(settings.topic_distribution)).repeat(LEVELS, 0)
        kinds = np.column_stack([topics, _typical_qualities(settings)])
        return cls(settings, catalogue_of(settings, kinds, settings.num_candidates, responses=2))

    def new_users(self, key: Array, sessions: int) -> Array:
        settings, (type_key, affinity_key) = self.settings, jax.random.split(key)
        user_type = _draw(type_key, (sessions,), settings.user_type_distribution)
        return _log_normal(
            settings.user_document_mean_affinity_matrix,
            settings.user_document_stddev_affinity_matrix,
            user_type,
            jax.random.normal(affinity_key, (sessions, len(settings.topic_distribution)), jnp.float32),
        )

    def new_documents(self, key: Array, shape: tuple[int, int]) -> Documents:
        settings, (topic_key, quality_key) = self.settings, jax.random.split(key)
        topic = _draw(topic_key, shape, settings.topic_distribution)
        noise = jax.random.normal(quality_key, shape, jnp.float32)
        level = jnp.minimum(ndtr(noise) * LEVELS, LEVELS - 1).astype(jnp.int32)
        quality = _log_normal(settings.topic_quality_mean, settings.topic_quality_stddev, topic, noise)
        return Documents(topic * LEVELS + level, quality)

    def typical_values(self) -> Array:
        return _typical_qualities(self.settings)

    def appeal(self, user: Array, documents: Documents) -> Array:
        """The logit against taking nothing."""
        affinity = jnp.take_along_axis(user, documents.kind // LEVELS, 1, mode="clip")
        return affinity + documents.value - self.settings.no_click_mass

    def choice_chances(self, user: Array, shown: Documents) -> Array:
        return jax.nn.softmax(jnp.pad(self.appeal(user, shown), ((0, 0), (0, 1))))[:, :-1]

    def respond(self, user: Array, shown: Documents, clicks: Array, noise: None) -> Outcome:
        responses = jnp.stack([clicks, shown.value], -1, dtype=jnp.float32)
        return Outcome(user, clicks.astype(jnp.float32), responses, jnp.zeros(len(clicks), bool))


def _draw(key: Array, shape: tuple[int, ...], shares: Row) -> Array:
    edges = np.cumsum(shares[:-1], dtype=np.float32)
    return (jax.random.uniform(key, shape, jnp.float32)[..., None] >= edges).sum(-1, dtype=jnp.int32)


def _log_normal(means: tuple, deviations: tuple, which: Array, noise: Array) -> Array:
    mean, deviation = (rows(jnp.array(table, jnp.float32), which) for table in (means, deviations))
    return jnp.exp(mean + deviation * noise)


def _typical_qualities(settings: ExplorationSettings) -> Array:
    topic, level = jnp.divmod(jnp.arange(len(settings.topic_distribution) * LEVELS), LEVELS)
    noise = ndtri((level.astype(jnp.float32) + 0.5) / LEVELS)
    return _log_normal(settings.topic_quality_mean, settings.topic_quality_stddev, topic, noise)
