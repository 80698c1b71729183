"""TD learning, written once: standard or decomposed, scalar or quantile.

Values have shape [B, M]: M quantiles, or M = 1 for a plain expectation.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec import losses
from jaxrec.core.experience import Transition


class Values(NamedTuple):
    """Functions that give values [B, M] for a batch. Only those that the mode needs are called."""

    v: Callable[[], Array]
    """V(s)"""
    q: Callable[[], Array]
    """Q(s, a). Several critics, stacked as [any, B, M], each learn the same target."""
    next_v: Callable[[], Array]
    """The target network's V(s')."""
    next_q: Callable[[], Array]
    """The target network's Q(s', a') for the greedy a'."""
    followed: Callable[[], Array] | None = None
    """What V(s) follows in stateTD, if that is not `q`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TD:
    """Turns values and a batch into losses. It knows nothing of the networks behind the values."""

    gamma: Array | float
    """The discount."""
    decomposed: bool
    """Learn Q from V (actionTD) and V from Q (stateTD), instead of one value from itself."""
    standard_learns_v: bool = False
    """Whether standard TD learns V rather than Q."""
    quantiles: int = 0
    huber: Array | float = 0.05
    cvar: Array | float = 1.0

    def losses(self, values: Values, batch: Transition, beta: Array) -> tuple[dict[str, Array], Array | None]:
        """The losses by name, and the advantage [B] if a V is learned. `beta` [B] weighs stateTD."""
        reward, discount = batch.reward, batch.discount(self.gamma)
        if self.decomposed:
            q, v = values.q(), values.v()
            followed = q if values.followed is None else values.followed()
            return {
                "loss_action_td": self._mean(losses.action_td, q, reward, discount, values.next_v()),
                "loss_state_td": self._mean(losses.state_td, v, followed, beta),
            }, stop_gradient(self.utility(followed - v))
        if self.standard_learns_v:
            v, next_v = values.v(), values.next_v()
            advantage = stop_gradient(reward + discount * self.utility(next_v) - self.utility(v))
            return {"loss_vtd": self._mean(losses.vtd, v, reward, discount, next_v)}, advantage
        return {"loss_qtd": self._mean(losses.qtd, values.q(), reward, discount, values.next_q())}, None

    def utility(self, values: Array) -> Array:
        """Collapses axis 1 of `values` [B, M, ...] to what the policy maximises: the mean, or the CVaR."""
        if self.quantiles <= 1:
            return values[:, 0]
        weights = losses.cvar_weights(self.quantiles, self.cvar).astype(values.dtype)
        return jnp.einsum("bm...,m->b...", values, weights)

    def _mean(self, loss: Callable, estimate: Array, *samples: Array) -> Array:
        if estimate.ndim == 3:
            return jax.vmap(lambda one: self._mean(loss, one, *samples))(estimate).mean()
        return jax.vmap(functools.partial(loss, distance=self._distance))(estimate, *samples).mean()

    def _distance(self, estimate: Array, target: Array) -> Array:
        if not self.quantiles:
            return losses.squared(estimate, target)
        # Per quantile and per unit of threshold, so that its weight beside other losses depends on neither.
        scale = self.quantiles * jnp.where(self.huber > 0, jnp.minimum(self.huber, 1), 1)
        return 4 * losses.quantile_huber(estimate, target, self.huber) / scale
