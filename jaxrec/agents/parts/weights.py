"""Weights under training: any optax optimiser, and a slow average that follows them."""

from collections.abc import Callable
from typing import Any, Self

import jax
import optax

from jaxrec.core.trees import Tree, static


class Weights(Tree):
    """The state of a learner that descends a gradient."""

    params: dict
    """The latest weights, by head."""
    target: dict
    """Their slow average."""
    optimiser: optax.OptState
    """The optimiser's state."""
    served: tuple[str, ...] = static(default=())
    """The entries of `params` that recommending reads, which are all that a snapshot keeps."""

    @classmethod
    def start(cls, params: dict, optimiser: optax.GradientTransformation) -> Self:
        return cls(params, params, optimiser.init(params))

    def step(self, gradients: dict, optimiser: optax.GradientTransformation, tau: float) -> Self:
        """One update, after which the average moves `tau` of the way to the new weights."""
        updates, state = optimiser.update(gradients, self.optimiser, self.params)
        params: Any = optax.apply_updates(self.params, updates)
        target = optax.tree.cast_like(optax.incremental_update(params, self.target, tau), self.target)
        return self.replace(params=params, target=target, optimiser=state)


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
