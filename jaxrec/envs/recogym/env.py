"""RecoGym as an `Environment`: slates of one, and one impression a step."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial
lazy from pandas import DataFrame

from jaxrec.core.errors import UserError
from jaxrec.core.experience import Action, Transition
from jaxrec.envs.protocol import Environment, Observation, Step
from jaxrec.envs.recogym.catalogue import ITEM_FEATURES, build_catalogue, catalogue_of, training_histories
from jaxrec.envs.recogym.dynamics import HISTORY_LENGTH, Dynamics, Users
from jaxrec.envs.recogym.events import CPU_LANES
from jaxrec.envs.recogym.settings import RecoGymSettings
from jaxrec.envs.recogym.world import World, click_curve, draw_world
from jaxrec.runtime.memory import host_bytes, require_memory
lazy from jaxrec.envs.recogym.log import generate_log, impressions, read_log


class RecoGym(Environment):
    """The state is a batch of `Users`, each about to see an impression."""

    name: ClassVar[str] = "recogym"
    settings: RecoGymSettings
    world: World  # hidden from agents
    histories: Array  # [U, H] the organic training log, which agents may fit features on

    @classmethod
    def create(cls, settings: RecoGymSettings | None = None) -> Self:
        settings = settings or RecoGymSettings()
        # Tables of items and of training users, in float64 and with the solver's working copies.
        need = 8 * (
            4 * settings.num_products * (settings.K + ITEM_FEATURES)
            + 8 * settings.training_users * HISTORY_LENGTH
        )
        need += 16 * CPU_LANES * (settings.num_products + settings.K)  # the logits of a block of views
        require_memory(
            need, host_bytes(), "This world", "Lower env.num_products, env.K or env.training_users."
        )
        world = draw_world(settings)
        histories = training_histories(Dynamics(settings, world))
        catalogue = build_catalogue(histories, settings.num_products)
        return cls(settings=settings, catalogue=catalogue, world=world, histories=jnp.asarray(histories))

    @classmethod
    def outline(cls, settings: RecoGymSettings) -> Self:
        items = settings.num_products
        world = World(*[jnp.zeros((items, settings.K)), jnp.zeros(items)] * 2)
        catalogue = catalogue_of(np.zeros((items, min(ITEM_FEATURES, items))), np.zeros(items))
        return cls(settings, catalogue, world, jnp.zeros((settings.training_users, HISTORY_LENGTH)))

    @property
    def dynamics(self) -> Dynamics:
        return Dynamics(self.settings, self.world)

    def reset(self, key: Array, sessions: int, held_out: bool = False) -> Users:
        """Every user is a fresh draw, so `held_out` only selects another random stream."""
        arrival, opening = jax.random.split(jax.random.fold_in(key, held_out))
        return self._reach_impression(opening, self.dynamics.arrive(arrival, sessions), _block(sessions))

    def observe(self, state: Users) -> Observation:
        return state.observation()

    def step(self, key: Array, state: Users, slate: Array) -> tuple[Users, Step]:
        dynamics, keys, sessions = self.dynamics, jax.random.split(key, 4), len(slate)
        users, click, chance = dynamics.respond(keys[0], state, slate[:, 0])
        users = dynamics.finish_browsing(keys[1], users, _block(sessions))
        step = Step(
            successor=users.observation(),
            clicks=click[:, None],
            rewards=click[:, None].astype(jnp.float32),
            chances=chance[:, None],
            left=users.leaving,
            timed_out=jnp.zeros_like(click),
        )
        users = dynamics.replace_users(keys[2], users, step.left)
        return self._reach_impression(keys[3], users, _block(sessions // 4)), step

    def click_logits(self, state: Users) -> Array:
        return self.world.click_logits(state.omega)

    def chance(self, logits: Array) -> Array:
        return click_curve(logits)

    def training_histories(self) -> Array:
        return self.histories

    def read_log(self, path: Path) -> Transition:
        log, items = impressions(read_log(path)), len(self.catalogue.items)
        if not len(log.action):
            raise UserError(f"{path} holds no impressions.")
        if (largest := max(log.action.max(), log.history.max())) >= items:
            raise UserError(f"{path} names item {largest}, but env.num_products is {items}.")
        with np.errstate(divide="ignore", invalid="ignore"):
            log_prob = np.where(log.propensity > 0, np.log(log.propensity), np.nan)
        rows: Any = log.action[:, None], np.zeros((len(log.action), 0), np.float32), log_prob
        seen: Any = np.zeros_like(log.action), log.history
        outcome: Any = log.click[:, None], log.click[:, None].astype(np.float32), log.left, None
        return Transition(Observation(*seen), Action(*rows), *outcome)

    def own_log(self, users: int, choose: Any, seed: int) -> Iterator[DataFrame]:
        return generate_log(self, users, choose and Partial(_with_certainty, choose, self), seed)

    def _reach_impression(self, key: Array, users: Users, block: int) -> Users:
        """Takes new users through their first visit, and everyone up to the next impression.

        A user who leaves without an impression is no session. Leaving is independent of the rest of a
        visit, so keeping every new user is the same as drawing again until one stays.
        """
        browsing, waiting = jax.random.split(key)
        users = users._replace(leaving=jnp.zeros_like(users.leaving))
        return self.dynamics.wait(waiting, self.dynamics.finish_browsing(browsing, users, block))


def _with_certainty(
    choose: Any, env: RecoGym, key: Array, _: Observation, state: Users
) -> tuple[Array, Array]:
    """The slate, and a propensity of 1."""
    slate = choose(env, key, state)
    return slate, jnp.ones(len(slate))


def _block(sessions: int) -> int:
    """Views drawn at once: about half of a step's, so that little of the last block is wasted."""
    return max(sessions // 8, 8)
