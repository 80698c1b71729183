"""A fixed log in the place of acting. Shapes: T impressions, B sessions, H items of history."""

from pathlib import Path
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.agents.base import Action, Transition
from jaxrec.core.errors import UserError
from jaxrec.envs import recogym
from jaxrec.envs.protocol import Environment, Observation


class Logged(NamedTuple):
    """Impressions by user and then in order. Unless `left`, a row's successor is the next row."""

    history: Array  # [T, H]
    item: Array  # [T]
    click: Array  # [T] bool
    left: Array  # [T] bool
    order: Array  # [T] a shuffle of the rows, since one user's are much alike

    @classmethod
    def read(cls, path: Path, env: Environment) -> Self:
        if not isinstance(env, recogym.RecoGym):
            raise UserError("run.log takes a log in RecoGym's format, so it needs --env recogym.")
        log, items = recogym.impressions(recogym.read_log(path)), len(env.catalogue.items)
        if not len(log.action):
            raise UserError(f"{path} holds no impressions.")
        if (largest := max(log.action.max(), log.history.max())) >= items:
            raise UserError(f"{path} names item {largest}, but env.num_products is {items}.")
        order = np.random.default_rng(0).permutation(len(log.action))
        return cls(*map(jnp.asarray, (log.history, log.action, log.click, log.left, order)))

    def transitions(self, key: Array, iteration: Array | int, like: Action) -> Transition:
        """The next rows, as many as `like` has. Each pass visits every row once, from where `key` says."""
        count, rows = len(like.slate), len(self.order)
        start = jax.random.randint(key, (), 0, rows) + _product_modulo(iteration, count, rows)
        row = self.order[(start + jnp.arange(count)) % rows]
        before, after = (
            Observation(jnp.zeros_like(row), self.history[at]) for at in (row, jnp.minimum(row + 1, rows - 1))
        )
        action = jax.tree.map(jnp.zeros_like, like)._replace(slate=self.item[row, None])
        clicks = self.click[row, None]
        return Transition(before, action, clicks, clicks.astype(jnp.float32), self.left[row], after)


def _product_modulo(a: Array | int, b: int, modulus: int) -> Array | int:
    """a × b mod `modulus` by doubling, since the product itself may not fit in 32 bits."""
    total: Array | int = 0
    for bit in f"{b:b}":
        total = (2 * total % modulus + int(bit) * (a % modulus)) % modulus
    return total
