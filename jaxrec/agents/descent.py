"""Gradient descent as the learners use it: Adam with falling rates, and a slow average of the weights."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import optax


class Descent(NamedTuple):
    params: dict
    target: dict  # the slow average
    optimiser: optax.ScaleByAdamState

    @classmethod
    def start(cls, params: dict) -> Self:
        return cls(params, params, optax.scale_by_adam().init(params))

    def step(self, gradients: dict, rate: Callable[[list[str]], Any], anneal: float, tau: float) -> Descent:
        """`rate` maps the names that lead to an array in `params` to its learning rate."""
        steps, optimiser = optax.scale_by_adam().update(gradients, self.optimiser)
        slowed = jax.lax.rsqrt(1 + anneal * self.optimiser.count)
        params = jax.tree.map_with_path(
            lambda path, x, step: x - slowed * rate([name.key for name in path]) * step, self.params, steps
        )
        return Descent(params, optax.incremental_update(params, self.target, tau), optimiser)
