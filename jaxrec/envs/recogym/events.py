"""Every event of a given number of users, as a stream of arrays in user order."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core import tracing
from jaxrec.envs.protocol import Observation, where_sessions
from jaxrec.envs.recogym.dynamics import Dynamics, Users
from jaxrec.envs.recogym.settings import RecoGymSettings

# (key, observation, state) -> (slate [B, 1], propensity [B]), wrapped in a `jax.tree_util.Partial`.
Policy = Callable[[Array, Observation, Users], tuple[Array, Array]]

CPU_LANES = 256  # a block of view logits then stays in cache
ACCELERATOR_LANES = 16_384
TICKS = 256  # in one call of the device
NOBODY = np.iinfo(np.int32).max


class Events(NamedTuple):
    """Columns of equal length, on the device or the host."""

    user: np.ndarray | Array
    time: np.ndarray | Array
    organic: np.ndarray | Array  # bool: a view, rather than an impression or a terminal row
    item: np.ndarray | Array
    click: np.ndarray | Array
    propensity: np.ndarray | Array


class Pool(NamedTuple):
    """Lanes that each simulate one user after another."""

    users: Users
    number: Array  # [B] the user in each lane


def stream_events(dynamics: Dynamics, users: int, policy: Policy | None, key: Array) -> Iterator[Events]:
    """Yields the events of users 0 to `users` - 1, never splitting a user between two batches."""
    lanes = CPU_LANES if jax.default_backend() == "cpu" else ACCELERATOR_LANES
    block = _block_size(dynamics.settings, lanes)
    pool = _open_pool(dynamics, key, lanes)
    waiting: list[Events] = []  # events that come after those of a user who is still active
    written = 0
    for call in itertools.count(1):
        pool, recorded = _advance(dynamics, policy, jax.random.fold_in(key, call), pool, block)
        waiting.append(_select(recorded, np.asarray(recorded.user) < users))
        finished = min(int(np.min(np.asarray(pool.number))), users)
        if finished > written:
            events = Events(*map(np.concatenate, zip(*waiting, strict=True)))
            order = np.argsort(events.user, kind="stable")
            ready = np.count_nonzero(events.user < finished)
            yield _select(events, order[:ready])
            waiting, written = [_select(events, order[ready:])], finished
        if written == users:
            return


def _select(events: Events, rows: np.ndarray) -> Events:
    return Events(*(np.asarray(column)[rows] for column in events))


def _block_size(settings: RecoGymSettings, lanes: int) -> int:
    """About as many views as the lanes come to owe in a tick. Only speed depends on the estimate."""
    visits = settings.prob_bandit_to_organic + settings.prob_leave_organic + 0.015
    views = visits / (settings.prob_organic_to_bandit + settings.prob_leave_organic)
    return 16 * math.ceil(lanes * min(views, 2) / 16)


@functools.partial(jax.jit, static_argnames="lanes")
def _open_pool(dynamics: Dynamics, key: Array, lanes: int) -> Pool:
    return Pool(dynamics.arrive(jax.random.fold_in(key, 0), lanes), jnp.arange(lanes, dtype=jnp.int32))


@functools.partial(tracing.jit, static_argnames="block")
def _advance(
    dynamics: Dynamics, policy: Policy | None, key: Array, pool: Pool, block: int
) -> tuple[Pool, Events]:
    tick = functools.partial(_tick, dynamics, policy, block)
    return jax.lax.scan(tick, pool, jax.random.split(key, (TICKS, 5)))


def _tick(
    dynamics: Dynamics, policy: Policy | None, block: int, pool: Pool, keys: Array
) -> tuple[Pool, Events]:
    """One block of views, then a bandit row for each user who owes none. Unused rows are NOBODY's."""
    lanes = len(pool.number)
    users, views = dynamics.browse(keys[0], pool.users, block)

    ready = users.owed == 0
    gone = ready & users.leaving  # their row is the terminal one: the policy acts, but no click is drawn
    shown = dynamics.wait(keys[1], users)
    item, propensity = _act(dynamics, policy, keys[2], shown)
    answered, click, _ = dynamics.respond(keys[3], shown, item)
    users = dynamics.replace_users(keys[4], where_sessions(ready, answered, users), gone)

    viewer = pool.number.at[views.owner].get(mode="fill", fill_value=NOBODY)
    yes, no = jnp.ones(block, bool), jnp.zeros(block, bool)
    organic = Events(viewer, views.time, yes, views.item, no, jnp.zeros_like(views.time))
    bandit = Events(
        jnp.where(ready, pool.number, NOBODY),
        shown.time,
        jnp.zeros(lanes, bool),
        item,
        click & ~gone,
        propensity,
    )
    pool = Pool(users, jnp.where(gone, pool.number.max() + jnp.cumsum(gone), pool.number))
    # `browse` serves the first lanes first, so they take turns at the front.
    pool = jax.tree.map(lambda column: jnp.roll(column, lanes // 8, axis=0), pool)
    return pool, jax.tree.map(lambda *parts: jnp.concatenate(parts), organic, bandit)


def _act(dynamics: Dynamics, policy: Policy | None, key: Array, users: Users) -> tuple[Array, Array]:
    if policy is None:
        items, lanes = dynamics.settings.num_products, len(users.time)
        return jax.random.randint(key, (lanes,), 0, items, jnp.int32), jnp.full(lanes, 1 / items, jnp.float32)
    slate, propensity = policy(key, users.observation(), users)
    return slate[:, 0].astype(jnp.int32), propensity.astype(jnp.float32)
