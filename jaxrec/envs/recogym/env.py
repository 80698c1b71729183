"""RecoGym as an `Environment`: slates of one, and one impression a step."""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.envs.protocol import Environment, Observation, Step
from jaxrec.envs.recogym.catalogue import ITEM_FEATURES, build_catalogue, catalogue_of, training_histories
from jaxrec.envs.recogym.dynamics import HISTORY_LENGTH, Dynamics, Users
from jaxrec.envs.recogym.settings import RecoGymSettings
from jaxrec.envs.recogym.world import World, click_curve, draw_world

# An advert changes nothing but its own click, so there is nothing to plan. An item gets about a dozen clicks
# in the paper's budget, so only shared weights can be learned. Quantiles of so rare a reward are all 0.
QR_DQN = {
    "gamma": 0.0,
    "beta": False,
    "huber": 1.0,
    "specific": 0.003,
    "item_rate": 0.0,
    "rate": 3e-5,
    "q_rate": 1e-5,
    "anneal": 0.01,
    "tau": 0.003,
    "sigma": 0.005,
}


class RecoGym(Environment):
    """The state is a batch of `Users`, each about to see an impression."""

    name: ClassVar[str] = "recogym"
    suggested: ClassVar[dict[str, dict[str, Any]]] = {
        "qr-dqn": QR_DQN,
        "ucb": {"alpha": 0.015},
        "linucb": {"alpha": 0.012, "ridge": 1.0},
    }
    settings: RecoGymSettings
    world: World  # hidden from agents
    histories: Array  # [U, H] the organic training log, which agents may fit features on

    @classmethod
    def create(cls, settings: RecoGymSettings | None = None) -> Self:
        settings = settings or RecoGymSettings()
        world = draw_world(settings)
        histories = training_histories(Dynamics(settings, world))
        catalogue = build_catalogue(histories, settings.num_products)
        return cls(settings=settings, catalogue=catalogue, world=world, histories=jnp.asarray(histories))

    @classmethod
    def outline(cls, settings: RecoGymSettings) -> Self:
        if cls is not RecoGym:  # a subclass may build other tables
            return cls.create(settings)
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

    def _reach_impression(self, key: Array, users: Users, block: int) -> Users:
        """Takes new users through their first visit, and everyone up to the next impression.

        A user who leaves without an impression is no session. Leaving is independent of the rest of a
        visit, so keeping every new user is the same as drawing again until one stays.
        """
        browsing, waiting = jax.random.split(key)
        users = users._replace(leaving=jnp.zeros_like(users.leaving))
        return self.dynamics.wait(waiting, self.dynamics.finish_browsing(browsing, users, block))


def _block(sessions: int) -> int:
    """Views drawn at once: about half of a step's, so that little of the last block is wasted."""
    return max(sessions // 8, 8)
