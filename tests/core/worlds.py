"""Tiny worlds with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxrec import Settings, setting
from jaxrec.envs import Catalogue, Environment, Observation, Step


def catalogue(items, slate_size=1, **more):
    return Catalogue(2 * jnp.eye(items) - 0.5, jnp.zeros((1, 1)), jnp.ones(items), slate_size, 1, **more)


def nobody(sessions, **more):
    return Observation(jnp.zeros(sessions, jnp.int32), jnp.full((sessions, 1), -1), **more)


class TreadmillSettings(Settings):
    leaves: float = setting(0.0, "1 if the user leaves after each step, and 0 if a step limit ends it.")


class Treadmill(Environment):
    """Every step pays 1 and ends the session."""

    settings: TreadmillSettings

    @classmethod
    def create(cls, settings):
        return cls(settings, catalogue(2))

    def reset(self, key, sessions, held_out=False):
        return jnp.zeros(sessions)

    def observe(self, state):
        return nobody(len(state))

    def step(self, key, state, slate):
        ones, left = jnp.ones(slate.shape), state < self.settings.leaves
        return state, Step(self.observe(state), ones > 0, ones, ones, left, ~left)


class Hint(Environment):
    """It reveals which of 4 items pays, and offers that one and another. A session is three steps.

    The step's own reward is 10 for a click, while the item's reward is 1.
    """

    @classmethod
    def create(cls, settings):
        return cls(settings, catalogue(4, feature_count=4, candidate_count=2, response_count=1))

    def reset(self, key, sessions, held_out=False):
        wanted, gap = jax.random.randint(key, (2, sessions), jnp.array([[0], [1]]), 4)
        zeros = jnp.zeros(sessions, jnp.int32)
        return {"wanted": wanted, "other": (wanted + gap) % 4, "depth": zeros, "clicked": zeros}

    def observe(self, state):
        return nobody(
            len(state["depth"]),
            features=jax.nn.one_hot(state["wanted"], 4),
            candidates=jnp.sort(jnp.stack([state["wanted"], state["other"]], 1)),
            responses=state["clicked"][:, None, None].astype(jnp.float32),
        )

    def click_logits(self, state):
        return 60 * jax.nn.one_hot(state["wanted"], 4) - 30

    def step(self, key, state, slate):
        clicks = slate == state["wanted"][:, None]
        left = state["depth"] == 2
        after = self.reset(key, len(slate)) | {
            "depth": (state["depth"] + 1) * ~left,
            "clicked": (clicks[:, 0] & ~left).astype(jnp.int32),
        }
        ones = clicks.astype(jnp.float32)
        return after, Step(
            self.observe(after), clicks, ones, ones, left, left & False, own_reward=10 * ones[:, 0]
        )


ITEMS, GROUP = 180, 30


def rated_log():
    """600 users rate 24 items each, nearly all from one group of 30. They like an item for its own sake."""
    random, users, group = np.random.default_rng(0), 600, np.arange(ITEMS) // GROUP
    appeal = 5.0 * (group == np.arange(users)[:, None] % (ITEMS // GROUP)) + random.gumbel(
        size=(users, ITEMS)
    )
    item = np.argsort(-appeal)[:, :24].ravel()
    liked = random.random(len(item)) < np.where(item % 3, 0.9, 0.3)
    user, time = np.divmod(np.arange(len(item)), 24)
    return pd.DataFrame({"user": user, "item": item, "time": time, "rating": np.where(liked, 5, 2)})
