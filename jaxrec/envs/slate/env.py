"""The slate simulator: a fitted response model, real start states and the temper leave rule."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.core.settings import Settings, setting
from jaxrec.core.tracing import full_precision
from jaxrec.envs.protocol import PADDING, Environment, Observation, Step, static, where_sessions
from jaxrec.envs.slate.boredom import wear
from jaxrec.envs.slate.histories import Histories
from jaxrec.envs.slate.response import Response
from jaxrec.ops.arrays import append_clicks, rows, skipped_unless

REMEMBERED = 256  # of a user's earlier clicks, the latest so many can be banned


class SlateSettings(Settings):
    clicks: str = setting(
        "calibrated",
        "`saturated` clicks with probability clip(logit, 0, 1), as in the TD paper's released code.",
        choices=("calibrated", "saturated"),
    )
    repeats: bool = setting(
        True,
        "If false, no item of this session or clicked before it is shown again. The log sets the default.",
    )
    boredom: float = setting(
        0.0, "How much clicks on similar items wear down the appetite; try 1.", low=0, high=100
    )
    weights: tuple[float, ...] = setting((1.0,), "Reward for each behaviour, in order; the rest earn 0.")
    miss: float = setting(-0.2, "Reward for an item that is not clicked.", low=-100, high=100)
    temper: float = setting(20.0, "A user's patience at the start.", low=1, high=1e6)
    max_depth: int = setting(20, "Steps after which a session is cut short.", low=1, high=1000)


class SettingsWithoutRepeats(SlateSettings):
    """The defaults for a log in which nobody clicks an item twice."""

    repeats: bool = False


class Sessions(NamedTuple):
    observation: Observation
    temper: Array  # [B]
    depth: Array  # [B] steps so far
    shown: Array  # [B, max_depth * K + remembered] the banned items, or [B, 0] where repeats are allowed


class SlateEnv(Environment):
    settings: SlateSettings
    response: Response
    histories: Histories
    training_starts: Array  # rows of `histories`
    held_out_starts: Array
    remembers: bool = static(default=False, kw_only=True)  # a ban on repeats reaches back before the session

    @property
    def remembered(self) -> int:
        """How many of a user's earlier clicks are banned."""
        if self.settings.repeats or not self.remembers:
            return 0
        return min(
            REMEMBERED, len(self.catalogue.items) - self.settings.max_depth * self.catalogue.slate_size
        )

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> Sessions:
        starts = self.held_out_starts if held_out else self.training_starts
        row = rows(starts, jax.random.randint(key, (sessions,), 0, len(starts)))
        room = 0 if self.settings.repeats else self.settings.max_depth * self.catalogue.slate_size
        earlier = self.histories.observe(row, self.remembered).history
        return Sessions(
            observation=self.histories.observe(row, self.catalogue.history_length),
            temper=jnp.full(sessions, self.settings.temper, jnp.float32),
            depth=jnp.zeros(sessions, jnp.int32),
            shown=jnp.pad(earlier, ((0, 0), (room, 0)), constant_values=PADDING),
        )

    def observe(self, state: Sessions) -> Observation:
        return state.observation

    @full_precision()
    def step(self, key: Array, state: Sessions, slate: Array) -> tuple[Sessions, Step]:
        settings, history, size = self.settings, state.observation.history, slate.shape[1]
        respond_key, reset_key = jax.random.split(key)
        logits = self.response.slate_logits(state.observation, slate)[..., : len(settings.weights)]
        chances = self.chance(
            self._bored(logits, lambda: wear(self.catalogue.items, history, slate)[..., None])
        )
        shown = state.shown
        if not settings.repeats:
            chances *= (slate[:, :, None] != shown[:, None, :]).all(-1, keepdims=True)
            shown = jnp.concatenate([shown[:, size:], slate], 1)
        responses = jax.random.uniform(respond_key, chances.shape) < chances  # [B, K, A]
        clicks = responses[..., 0]
        rewards = (responses * jnp.array(settings.weights, jnp.float32)).sum(-1) + jnp.float32(
            settings.miss
        ) * ~clicks

        temper = state.temper - 1 - size * jnp.maximum(1 - rewards.mean(1), 0)
        left = temper < 1 - 1e-4  # rounding must not turn a temper of exactly 1 into less
        successor = state.observation._replace(history=append_clicks(history, slate, clicks))
        timed_out = ~left & (state.depth + 1 >= settings.max_depth)
        step = Step(successor, clicks, rewards, chances[..., 0], left, timed_out)
        going_on = Sessions(successor, temper, state.depth + 1, shown)
        return where_sessions(step.ended, self.reset(reset_key, len(slate)), going_on), step

    @full_precision()
    def click_logits(self, state: Sessions) -> Array:
        logits = self.response.click_logits(state.observation)
        return self._bored(logits, lambda: wear(self.catalogue.items, state.observation.history))

    def chance(self, logits: Array) -> Array:
        return jnp.clip(logits, 0, 1) if self.settings.clicks == "saturated" else jax.nn.sigmoid(logits)

    def banned(self, state: Sessions) -> Array | None:
        return None if self.settings.repeats else state.shown

    def _bored(self, logits: Array, worn: Callable[[], Array]) -> Array:
        boredom = self.settings.boredom
        return skipped_unless(boredom > 0, lambda: logits - boredom * worn(), logits)
