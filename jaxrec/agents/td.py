"""TD learning, written once: standard or decomposed, scalar or quantile.

Values have shape [B, M]: M quantiles, or M = 1 for a plain expectation.
"""

import functools
from collections.abc import Callable, Mapping
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec import losses
from jaxrec.agents.base import Action, Metrics, Transition
from jaxrec.agents.deep import DeepAgent, Network, Networks
from jaxrec.core.errors import UserError
from jaxrec.core.settings import setting
from jaxrec.envs.protocol import Catalogue
from jaxrec.networks.heads import Preference, direction
from jaxrec.networks.layers import MLP


class Replayed(NamedTuple):
    """What TD learning worked out about a batch, for the learner's own losses to reuse."""

    batch: Transition
    state: Array  # [B, D] from the online encoder, with its gradient
    preference: Preference  # likewise
    log_prob: Array  # [B] of the replayed action under today's policy, with its gradient
    advantage: Array | None  # [B] without gradient; None where there is no V


class TDAgent(DeepAgent):
    """A subclass says what its actor minimises (`own_losses`), and may change what its Q is.

    By default Q is a critic of the state and the direction of the preference vector.
    """

    standard_learns: ClassVar[str] = "q"  # or "v": the one value that standard TD fits

    td: str = setting("decomposed", "How values are learned.", choices=("decomposed", "standard"))
    gamma: float = setting(0.9, "Discount.", low=0, high=1)
    critic_widths: tuple[int, ...] = setting((64, 64), "Hidden layers of V and Q.", low=1, high=16384)
    v_rate: float = setting(1e-3, "Learning rate of V.", low=0)
    q_rate: float = setting(1e-3, "Learning rate of Q.", low=0)
    shaping: float = setting(
        0.0, "Share of the standard or actionTD gradient that reaches the encoder.", low=0
    )
    beta: bool = setting(True, "Weigh stateTD by β, the ratio of today's action density to the replayed one.")
    beta_clip: float = setting(10.0, "β is kept between 1 / beta_clip and beta_clip.", low=1)
    quantiles: int = setting(0, "Quantiles of V and Q; 0 learns plain expectations.", low=0, high=1024)
    huber: float = setting(0.05, "Threshold of the quantile loss. A large one learns expectiles.", low=0)
    cvar: float = setting(1.0, "Maximise the mean of this worst share of returns.", above=0, high=1)

    def check(self) -> None:
        if self.cvar < 1 and self.quantiles < 2:
            raise UserError("agent.cvar below 1 needs a distribution: set agent.quantiles to 2 or more.")

    def check_logged(self) -> None:
        raise UserError(f"{self.name} learns from the vectors that ranked its slates, and a log has none.")

    @property
    def outputs(self) -> int:
        return max(self.quantiles, 1)

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        return super().heads(catalogue) | {
            name: MLP(self.critic_widths, self.outputs, gain=0.1) for name in "vq"
        }

    def rates(self) -> Mapping[str, float]:
        return {"v": self.v_rate, "q": self.q_rate}

    def q(self, net: Network, state: Array, action: Action) -> Array:
        """[B, M] the value of an action that was taken."""
        return self.critic(net, state, action.vector)

    def greedy_q(self, nets: Networks, state: Array) -> Array:
        """[B, M] the target network's value of its own noise-free action."""
        return self.critic(nets.target, state, self.preference(nets.target, state).vector)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        """Whatever is minimised beside the TD losses."""
        raise NotImplementedError

    def critic(self, net: Network, state: Array, vector: Array) -> Array:
        """[B, M]. It sees only the vector's direction, which is all that ranks items by their features."""
        return net.q(jnp.concatenate([state, direction(vector)], -1))

    def worth(self, values: Array) -> Array:
        """Collapses axis 1 of `values` [B, M, ...] to what the policy maximises: the mean, or the CVaR."""
        if self.outputs == 1:
            return values[:, 0]
        return jnp.einsum("bm...,m->b...", values, losses.cvar_weights(self.outputs, self.cvar))

    def losses(self, nets: Networks, batch: Transition) -> Metrics:
        state, after = nets.online.encode(batch.observation), nets.target.encode(batch.successor)
        seen = self.critic_view(state)
        preference = self.preference(nets.online, state)
        log_prob = self.log_prob(preference.vector, batch.action.vector)
        outcome = batch.reward, self.gamma * ~batch.left

        def mean(loss: Callable, *samples: Array) -> Array:
            return jax.vmap(functools.partial(loss, distance=self.distance))(*samples).mean()

        if self.td == "decomposed":
            q, v = self.q(nets.online, seen, batch.action), nets.online.v(stop_gradient(state))
            beta = self.ratio(log_prob, batch.action) if self.beta else jnp.ones(len(q))
            metrics = {
                "loss_action_td": mean(losses.action_td, q, *outcome, nets.target.v(after)),
                "loss_state_td": mean(losses.state_td, v, q, beta),
            } | _discrepancy(log_prob, batch.action, beta)
            advantage = stop_gradient(self.worth(q - v))
        elif self.standard_learns == "v":
            v, next_v = nets.online.v(seen), nets.target.v(after)
            metrics = {"loss_vtd": mean(losses.vtd, v, *outcome, next_v)}
            advantage = stop_gradient(batch.reward + outcome[1] * self.worth(next_v) - self.worth(v))
        else:
            q = self.q(nets.online, seen, batch.action)
            metrics, advantage = {"loss_qtd": mean(losses.qtd, q, *outcome, self.greedy_q(nets, after))}, None
        return metrics | self.own_losses(nets, Replayed(batch, state, preference, log_prob, advantage))

    def critic_view(self, state: Array) -> Array:
        """The same state, with its gradient scaled by `shaping`."""
        return stop_gradient(state) + self.shaping * (state - stop_gradient(state))

    def ratio(self, log_prob: Array, action: Action) -> Array:
        """[B] β, clipped on both sides: in 32 dimensions the exact ratio soon falls to 0 for every sample."""
        limit = jnp.log(self.beta_clip)
        return stop_gradient(jnp.exp(jnp.clip(log_prob - action.log_prob, -limit, limit)))

    def distance(self, estimate: Array, target: Array) -> Array:
        if not self.quantiles:
            return losses.squared(estimate, target)
        # Per quantile and per unit of threshold, so that its weight beside other losses depends on neither.
        scale = self.quantiles * jnp.where(self.huber > 0, jnp.minimum(self.huber, 1), 1)
        return 4 * losses.quantile_huber(estimate, target, self.huber) / scale


def _discrepancy(log_prob: Array, action: Action, beta: Array) -> Metrics:
    """How far the policy has moved since it acted. α compares densities per dimension."""
    now, then = (jnp.exp(x / action.vector.shape[-1]) for x in (log_prob, action.log_prob))
    return {
        "beta": beta.mean(),
        "alpha": jnp.abs(now - then).mean(),
        "beta_ess": beta.mean() ** 2 / (beta**2).mean(),
    }
