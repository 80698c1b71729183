"""How SARDINE's users start, tire and drift.

Shapes: B sessions, K items a slate, T topics, L logged clicks.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.experience import PADDING
from jaxrec.envs.sardine.settings import SardineSettings
from jaxrec.ops.arrays import append_clicks, unit

TOPIC_COUNTS = (3, 4, 5)  # of a user


class Users(NamedTuple):
    embedding: Array  # [B, T]
    clock: Array  # [B] slates so far
    log: Array  # [B, L] the latest clicks as time × T + topic, oldest first, padded on the left
    bored: Array  # [B, T] bool
    timers: Array  # [B, T] steps until a bored topic recovers

    def interests(self, settings: SardineSettings) -> Array:
        """[B, T] the embedding, less what boredom hides."""
        hidden = self.bored.any(1, keepdims=True) if settings.boredom_type == "user_car" else self.bored
        return jnp.where(hidden, 0, self.embedding)

    def recent_clicks(self, settings: SardineSettings, ahead: int = 0) -> Array:
        """[B, T] logged clicks by topic that are still within the window, `ahead` steps from now."""
        topics = settings.num_topics
        oldest = jnp.maximum(self.clock + ahead - settings.boredom_moving_window, 0)
        return topic_counts(
            jnp.where(self.log >= oldest[:, None] * topics, self.log % topics, PADDING), topics
        )


def topic_counts(topic: Array, topics: int) -> Array:
    """[B, T] how often each occurs in `topic` [B, any]."""
    return (topic.T[:, None] == jnp.arange(topics)[:, None]).sum(0, dtype=jnp.int32).T


def new_users(settings: SardineSettings, key: Array, sessions: int) -> Users:
    """The package keeps each topic with probability 4 / T, and draws again until it has kept 3, 4 or 5.

    The number kept is then binomial among those three, and which ones is uniform. That needs no loop.
    """
    topics, kept = settings.num_topics, 4 / settings.num_topics
    odds = np.array([math.comb(topics, n) * (kept / (1 - kept)) ** n for n in TOPIC_COUNTS])
    draws = jax.random.uniform(key, (sessions, 2 * topics + 1), jnp.float32)
    weights, lots, coin = jnp.split(draws, [topics, 2 * topics], 1)
    count = TOPIC_COUNTS[0] + (coin >= np.float32(odds.cumsum() / odds.sum())[:-1]).sum(1, keepdims=True)
    rank = (lots[:, :, None] > lots[:, None]).sum(-1)
    return Users(
        embedding=unit(weights * (rank < count)),
        clock=jnp.zeros(sessions, jnp.int32),
        log=jnp.full((sessions, settings.recent_items_maxlen), PADDING, jnp.int32),
        bored=jnp.zeros((sessions, topics), bool),
        timers=jnp.full((sessions, topics), settings.boredom_moving_window, jnp.int32),
    )


def after_clicks(settings: SardineSettings, users: Users, topic: Array, level: Array, clicks: Array) -> Users:
    """`topic` and `level` [B, K] are each shown item's main topic and the mean entry of its embedding."""
    log = append_clicks(users.log, users.clock[:, None] * settings.num_topics + topic, clicks)
    users = users._replace(clock=users.clock + 1, log=log)
    timers = users.timers - users.bored
    still_bored = users.bored & (timers != 0)
    # The package means to pull the user towards the clicked items, but averages over their entries too.
    # So every click pulls towards the uniform vector. Published figures rest on that.
    count = clicks.sum(1, keepdims=True, dtype=jnp.float32)
    pull = (level * clicks).sum(1, keepdims=True) / jnp.maximum(count, 1)
    pulled = unit(settings.env_omega * users.embedding + (1 - settings.env_omega) * pull)
    return users._replace(
        embedding=jnp.where(count > 0, pulled, users.embedding),
        bored=still_bored | (users.recent_clicks(settings) >= settings.boredom_threshold),
        timers=jnp.where(still_bored, timers, settings.boredom_moving_window),
    )
