"""SARDINE as an `Environment`: positions are clicked independently, and the reward is the number of clicks.

Shapes: B sessions, K items a slate, N items, T topics, H items of history.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.tracing import full_precision
from jaxrec.envs.protocol import PADDING, Catalogue, Observation, Step, where_sessions
from jaxrec.envs.sardine.items import item_table
from jaxrec.envs.sardine.settings import SardineSettings
from jaxrec.envs.sardine.users import Users, after_clicks, new_users, topic_counts
from jaxrec.envs.standard import StandardWorld
from jaxrec.ops.arrays import append_clicks, rows, skipped_unless
from jaxrec.ops.sampling import below
from jaxrec.ops.topk import Picks, linear_scores, pick_in_turn

HISTORY_LENGTH = 20  # under partial observation. The ideal state comes without a history.


class Sessions(NamedTuple):
    users: Users
    history: Array  # [B, H]
    clicks: Array  # [B, K] on the last slate


class Sardine(StandardWorld):
    """An item's features are its embedding and its main topic."""

    settings: SardineSettings
    embeddings: Array  # [N, T] divided by the length of the longest
    levels: Array  # [N] the mean entry of each embedding, before that division

    @classmethod
    def build(cls, settings: SardineSettings, table: np.ndarray | None = None) -> Self:
        table = item_table(settings) if table is None else table
        topics, ideal = settings.num_topics, settings.observation == "ideal"
        embeddings, main = table / np.linalg.norm(table, axis=1).max(), table.argmax(1)
        catalogue = Catalogue(
            items=jnp.asarray(np.hstack([embeddings, np.eye(topics)[main]]) * topics**0.5, jnp.float32),
            users=jnp.zeros((1, 1), jnp.float32),
            popularity=jnp.zeros(len(table), jnp.float32),
            slate_size=settings.slate_size,
            history_length=1 if ideal else HISTORY_LENGTH,
            feature_count=3 * topics if ideal else topics,
            response_count=0 if ideal else 1,
            clicks="by_position",
            topics=jnp.asarray(main, jnp.int32),
            topic_count=topics,
        )
        return cls(settings, catalogue, jnp.asarray(embeddings), jnp.asarray(table.mean(1)))

    @classmethod
    def outline(cls, settings: SardineSettings) -> Self:
        return cls.build(settings, np.ones((settings.num_items, settings.num_topics), np.float32))

    @property
    def topics(self) -> Array:
        """[N] each item's main one."""
        return jnp.asarray(self.catalogue.topics)

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> Sessions:
        """A session opens with a random slate, whose clicks earn nothing but do move the user."""
        user_key, slate_key, click_key = jax.random.split(jax.random.fold_in(key, held_out), 3)
        slate = below(slate_key, (sessions, self.settings.slate_size), self.settings.num_items)
        history = jnp.full((sessions, self.catalogue.history_length), PADDING, jnp.int32)
        arrivals = Sessions(new_users(self.settings, user_key, sessions), history, slate < 0)
        return self._show(click_key, arrivals, slate)[0]

    def observe(self, state: Sessions) -> Observation:
        settings, users = self.settings, state.users
        nobody = jnp.zeros_like(users.clock)
        fatigue = jnp.minimum(users.recent_clicks(settings) / jnp.float32(settings.boredom_threshold), 1)
        if settings.observation == "partial":
            responses = state.clicks[..., None].astype(jnp.float32)
            return Observation(nobody, state.history, fatigue, responses=responses)
        timers = users.timers / jnp.float32(settings.boredom_moving_window)
        return Observation(nobody, state.history, jnp.hstack([users.interests(settings), fatigue, timers]))

    def step(self, key: Array, state: Sessions, slate: Array) -> tuple[Sessions, Step]:
        click_key, reset_key = jax.random.split(key)
        state, chances = self._show(click_key, state, slate)
        rewards = state.clicks.astype(jnp.float32)
        left = state.users.clock > self.settings.episode_length  # the package never reports a truncation
        step = Step(self.observe(state), state.clicks, rewards, chances, left, left & False).summed()

        def restarted() -> Sessions:
            return where_sessions(left, self.reset(reset_key, len(slate)), state)

        return skipped_unless(left.any(), restarted, state), step

    def click_chances(self, users: Users, slate: Array) -> Array:
        """[B, K]"""
        settings = self.settings
        chances = self.chance((rows(self.embeddings, slate) * users.interests(settings)[:, None]).sum(-1))
        if settings.rel_penalty:
            chances *= 0.5 ** users.bored.sum(1, keepdims=True, dtype=jnp.float32)
        most_alike = topic_counts(rows(self.topics, slate), settings.num_topics).max(1, keepdims=True)
        penalty = jnp.where(most_alike >= settings.diversity_threshold, settings.diversity_penalty, 1)
        return settings.env_alpha * chances * self._examination() / penalty

    def after(self, users: Users, slate: Array, clicks: Array) -> Users:
        return after_clicks(self.settings, users, rows(self.topics, slate), rows(self.levels, slate), clicks)

    @full_precision()
    def click_logits(self, state: Sessions) -> Array:
        """The scores, since relevance saturates. For a bored user all are 0, and low numbers come first."""
        order = -1e-12 * jnp.arange(len(self.embeddings), dtype=jnp.float32)
        return linear_scores(state.users.interests(self.settings), self.embeddings, order)

    def chance(self, logits: Array) -> Array:
        """The relevance of a score."""
        settings = self.settings
        smooth = jax.nn.sigmoid(settings.env_slope * (logits - settings.env_offset))
        return jnp.where(settings.rel_threshold < 0, smooth, logits > settings.rel_threshold)

    @full_precision()
    def planner(self, state: Sessions) -> Array | None:
        """The best matches of the hidden embedding, but never enough of one topic to bore the user."""
        settings, users = self.settings, state.users
        if settings.boredom_threshold > settings.recent_items_maxlen:
            return None  # nothing bores this user
        room = settings.boredom_threshold - 1 - users.recent_clicks(settings, ahead=1)
        scores = users.embedding @ self.embeddings.T
        members = jax.nn.one_hot(self.topics, settings.num_topics, dtype=jnp.float32, axis=0)

        def rescore(picks: Picks) -> Array:
            picked = jnp.where(picks.columns >= 0, rows(self.topics, picks.columns), PADDING)
            full = topic_counts(picked, settings.num_topics) >= room
            return scores - 4 * full.astype(jnp.float32) @ members  # scores lie between -1 and 1

        return pick_in_turn(rescore, jnp.ones(scores.shape, bool), settings.slate_size)[0]

    def _show(self, key: Array, state: Sessions, slate: Array) -> tuple[Sessions, Array]:
        chances = self.click_chances(state.users, slate)
        clicks = jax.random.uniform(key, chances.shape, jnp.float32) < chances
        ideal = self.settings.observation == "ideal"
        history = state.history if ideal else append_clicks(state.history, slate, clicks)
        return Sessions(self.after(state.users, slate, clicks), history, clicks), chances

    def _examination(self) -> Array:
        """[K]"""
        settings = self.settings
        if settings.click_model == "given":
            return jnp.array(settings.env_propensities, jnp.float32)
        from_top = settings.click_prop ** jnp.arange(settings.slate_size, dtype=jnp.float32)
        return from_top if settings.click_model == "tdPBM" else (from_top + from_top[::-1]) / 2
