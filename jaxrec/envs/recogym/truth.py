"""What only a simulator can tell: the true click rate and the regret of a choice."""

import functools

import jax
from jax import Array

from jaxrec.core import tracing
from jaxrec.envs.recogym.dynamics import Users
from jaxrec.envs.recogym.env import RecoGym


def true_ctr(env: RecoGym, state: Users, item: Array) -> Array:
    """[B] the probability that each user clicks `item` [B]."""
    return env.world.click_chance(state.omega, item)


def regret(env: RecoGym, state: Users, item: Array) -> Array:
    """[B] the click probability lost against the best item: one term of the paper's Eq. 12."""
    return true_ctr(env, state, env.click_logits(state).argmax(-1)) - true_ctr(env, state, item)


@functools.partial(tracing.jit, static_argnames=("sessions", "steps"))
def logged_states(env: RecoGym, key: Array, sessions: int, steps: int = 400) -> Users:
    """Independent users, distributed like those behind the impressions of a uniform log.

    `steps` must be several times the mean length of a session (78 by default) for the start to be forgotten.
    """

    def advance(state: Users, keys: Array) -> tuple[Users, None]:
        slate = jax.random.randint(keys[0], (sessions, 1), 0, env.settings.num_products)
        return env.step(keys[1], state, slate)[0], None

    start, rest = jax.random.split(key)
    state = env.reset(start, sessions, held_out=True)
    return jax.lax.scan(advance, state, jax.random.split(rest, (steps, 2)))[0]
