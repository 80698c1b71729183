"""An environment of your own, with a known answer.

Bait pays 0.5 and the user leaves. The slow burner pays nothing now, but the user stays for one more
step, which pays 2 with probability `luck`. The other items pay nothing, and the user leaves.

    jaxrec train --plugin examples/own_environment.py --env bait --agent dqn --set agent.sigma=0.5
"""

import jax
import jax.numpy as jnp

from jaxrec import Settings, setting
from jaxrec.envs.protocol import PADDING, Catalogue, Environment, Observation, Step

ITEMS, BAIT, SLOW_BURNER = 4, 0, 1


class BaitSettings(Settings):
    luck: float = setting(0.75, "Chance that the second step pays.", low=0, high=1)


class Bait(Environment):
    name = "bait"
    settings: BaitSettings

    @classmethod
    def create(cls, settings):
        features = 2 * jnp.eye(ITEMS) - 0.5
        return cls(
            settings, Catalogue(features, jnp.zeros((1, 1)), jnp.ones(ITEMS), slate_size=1, history_length=1)
        )

    def reset(self, key, sessions, held_out=False):
        return jnp.zeros(sessions, bool)  # the whole state: has this user stayed?

    def observe(self, stayed):
        return Observation(jnp.zeros(len(stayed), int), jnp.where(stayed, SLOW_BURNER, PADDING)[:, None])

    def click_logits(self, stayed):
        return jax.scipy.special.logit(
            jnp.where(stayed[:, None], self.settings.luck, jnp.arange(ITEMS) == BAIT)
        )

    def step(self, key, stayed, slate):
        chances = jnp.take_along_axis(self.chance(self.click_logits(stayed)), slate, 1)
        clicks = jax.random.bernoulli(key, chances)
        rewards = clicks * jnp.where(stayed, 2, 0.5)[:, None]
        stays = ~stayed & (slate[:, 0] == SLOW_BURNER)  # whoever leaves is replaced by a new user
        return stays, Step(
            self.observe(stays), clicks, rewards, chances, left=~stays, timed_out=stays & False
        )
