"""A fixed log in the place of acting, in any world."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.errors import UserError
from jaxrec.core.experience import Transition


class Logged(NamedTuple):
    """Logged transitions, for `Loop.log`."""

    rows: Transition
    """[rows, ...]. If their `successor` is None, each row's is the next row's observation."""
    order: Array
    """[rows] a shuffle of them, since one user's are much alike."""

    @classmethod
    def of(cls, rows: Transition) -> Self:
        """Shuffles transitions with one leading axis. An action's `log_prob` is the log of its propensity."""
        order = np.random.default_rng(0).permutation(len(rows.left))
        timed_out = np.zeros_like(rows.left) if rows.timed_out is None else rows.timed_out
        if rows.successor is None and np.any(timed_out):
            raise UserError(
                "A log with `timed_out` rows must give `successor`: the next row is another user's."
            )
        return jax.tree.map(jnp.asarray, cls(rows._replace(timed_out=timed_out), order))  # type: ignore[arg-type]

    def transitions(self, key: Array, iteration: Array | int, count: int) -> Transition:
        """The next `count` rows. Each pass visits every row once, starting where `key` says."""
        size = len(self.order)
        start = jax.random.randint(key, (), 0, size, jnp.int32) + _product_modulo(iteration, count, size)
        row = self.order[(start + jnp.arange(count)) % size]
        batch = _take(self.rows, row)
        if batch.successor is None:
            return batch._replace(successor=_take(self.rows.observation, jnp.minimum(row + 1, size - 1)))
        return batch


def _take(tree: Any, row: Array) -> Any:
    return jax.tree.map(lambda x: x[row], tree)


def _product_modulo(a: Array | int, b: int, modulus: int) -> Array | int:
    """a × b mod `modulus` by doubling, since the product itself may not fit in 32 bits."""
    total: Array | int = 0
    for bit in f"{b:b}":
        total = (2 * total % modulus + int(bit) * (a % modulus)) % modulus
    return total
