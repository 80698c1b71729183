"""Weights under training: any optax optimiser, a slow average that follows them, and sparse item tables."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrec.core.trees import Tree, static
from jaxrec.networks.layers import ItemTable
from jaxrec.ops.arrays import rows


class Weights(Tree):
    """The state of a learner that descends a gradient.

    The optimiser and the average leave out each `ItemTable`, since a pass over one grows with the catalogue.
    """

    params: dict
    """The latest weights, by head."""
    target: dict
    """Their slow average, with None for each table. `averaged` fills those in."""
    optimiser: optax.OptState
    """The optimiser's state."""
    served: tuple[str, ...] = static(default=())
    """The entries of `params` that recommending reads, which are all that a snapshot keeps."""
    squares: tuple[Array, ...] = ()
    """For each table, [N] the sum of each row's mean squared gradients."""

    @classmethod
    def start(cls, params: dict, optimiser: optax.GradientTransformation) -> Self:
        squares = tuple(jnp.zeros(len(table), jnp.float32) for table in _tables(params))
        return cls(params, _dense(params), optimiser.init(_dense(params)), squares=squares)

    @property
    def averaged(self) -> dict:
        """The slow average, with the latest tables."""
        return _joined(self.params, self.target, _tables(self.params))

    def step(self, gradients: dict, optimiser: optax.GradientTransformation, tau: float) -> Self:
        """One update of all but the tables. The average then moves `tau` of the way to the new weights."""
        updates, state = optimiser.update(_dense(gradients), self.optimiser, _dense(self.params))
        dense: Any = optax.apply_updates(_dense(self.params), updates)
        target = optax.tree.cast_like(optax.incremental_update(dense, self.target, tau), self.target)
        params = _joined(self.params, dense, _tables(self.params))
        return self.replace(params=params, target=target, optimiser=state)

    def step_rows(self, gradients: dict, items: Array, rate: float) -> Self:
        """Adagrad on the tables' rows for `items` (any shape), with one rate for a whole row.

        Adagrad leaves a row without gradient alone, so skipping such rows changes nothing.
        """
        items, tables, squares = items.ravel(), [], []
        for table, whole, before in zip(_tables(self.params), _tables(gradients), self.squares, strict=True):
            gradient = rows(whole, items)  # an item that is named twice gets the same new row twice
            total = rows(before, items) + jnp.mean(gradient**2, 1)
            moved = rows(table, items) - rate * gradient * jax.lax.rsqrt(total + 1e-8)[:, None]
            tables.append(table.at[items].set(moved, mode="clip"))
            squares.append(before.at[items].set(total, mode="clip"))
        return self.replace(params=_joined(self.params, _dense(self.params), tables), squares=tuple(squares))


def _is_table(node: Any) -> bool:
    return isinstance(node, ItemTable)


def _tables(params: dict) -> list[Array]:
    return [node.value for node in jax.tree.leaves(params, _is_table) if _is_table(node)]


def _dense(params: dict) -> dict:
    return jax.tree.map(lambda node: None if _is_table(node) else node, params, is_leaf=_is_table)


def _joined(like: dict, dense: dict, tables: list[Array]) -> dict:
    """The reverse of `_dense` and `_tables`."""
    remaining = iter(tables)
    return jax.tree.map(
        lambda node, own: ItemTable(next(remaining)) if _is_table(node) else own,
        like,
        dense,
        is_leaf=_is_table,
    )


def annealed_adam(rates: Callable[[Any], Any], anneal: float) -> optax.GradientTransformation:
    """Adam, with rates divided by sqrt(1 + anneal × updates). `rates` maps weights to a tree of rates.

    It keeps one counter for all of this, where `optax.partition` of schedules would keep two for each rate.
    """
    adam = optax.scale_by_adam()

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        steps, after = adam.update(gradients, state)
        slowed = jax.lax.rsqrt(1.0 + anneal * state.count)
        return jax.tree.map(
            lambda rate, step: optax.tree.scale(-slowed * rate, step), rates(steps), steps
        ), after

    return optax.GradientTransformation(adam.init, update)
