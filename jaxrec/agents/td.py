"""Adds a V, a critic and the TD component to a neural learner.

Values have shape [B, M]: M quantiles, or M = 1 for a plain expectation.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.base import Metrics
from jaxrec.agents.deep import DeepAgent
from jaxrec.agents.parts.critics import VectorCritic
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.parts.td import TD, Values
from jaxrec.agents.parts.weights import Weights
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.errors import UserError
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.core.settings import setting
from jaxrec.networks import MLP, Preference
from jaxrec.replay import Memory, NStepReplay


class Replayed(NamedTuple):
    """What TD learning worked out about a batch, for the learner's own losses to reuse."""

    batch: Transition
    """The B transitions of this update."""
    state: Array
    """[B, width] from the online encoder, with its gradient."""
    preference: Preference
    """The online network's, with its gradient."""
    log_prob: Array
    """[B] of the replayed action under today's policy, with its gradient."""
    advantage: Array | None
    """[B] without gradient; None where no V is learned."""


class TDAgent(DeepAgent):
    """A learner of values. A subclass says what else it minimises (`own_losses`), and may swap its critic."""

    critic: ClassVar[Any] = VectorCritic()
    """A `Critic`: what Q is a function of."""
    standard_learns: ClassVar[str] = "q"
    """The one value that standard TD learns: "q" or "v"."""

    td: str = setting(
        "decomposed", "How values are learned.", choices=("decomposed", "standard"), method=True, label=True
    )
    gamma: float = setting(0.9, "Discount.", low=0, high=1)
    n_step: int = setting(1, "Steps of reward that a target adds up before it bootstraps.", low=1, high=100)
    reward_scale: float = setting(1.0, "Multiplies rewards as it learns. Values near 1 learn best.", above=0)
    critic_widths: tuple[int, ...] = setting((64, 64), "Hidden layers of V and Q.", low=1, high=16384)
    v_rate: float = setting(1e-3, "Learning rate of V.", low=0)
    q_rate: float = setting(1e-3, "Learning rate of Q.", low=0)
    shaping: float = setting(
        0.0, "Share of the standard or actionTD gradient that reaches the encoder.", low=0
    )
    beta: bool = setting(True, "Weigh stateTD by β, the ratio of today's action density to the replayed one.")
    beta_clip: float = setting(10.0, "β is kept between 1 / beta_clip and beta_clip.", low=1)
    quantiles: int = setting(
        0, "Quantiles of V and Q; 0 learns plain expectations.", low=0, high=1024, method=True
    )
    huber: float = setting(0.05, "Threshold of the quantile loss. A large one learns expectiles.", low=0)
    cvar: float = setting(1.0, "Maximise the mean of this worst share of returns.", above=0, high=1)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        """Whatever is minimised beside the TD losses, in the form of `DeepAgent.losses`."""
        raise NotImplementedError

    def q(self, net: Network, state: Array, action: Action) -> Array:
        """[B, M] the value of an action that was taken."""
        return self.critic.q(net, state, action)

    def greedy_q(self, nets: Networks, state: Array) -> Array:
        """[B, M] the target network's value of its own noise-free action.

        Override it, and standard TD bootstraps on yours instead of on the critic's `next_action`.
        """
        return self.q(nets.target, state, self.ranking(nets.target, state).greedy())

    def td_learning(self) -> TD:
        """The TD component, from this learner's settings."""
        return TD(
            gamma=self.gamma,
            decomposed=self.td == "decomposed",
            standard_learns_v=self.standard_learns == "v",
            quantiles=self.quantiles,
            huber=self.huber,
            cvar=self.cvar,
        )

    def ratio(self, log_prob: Array, action: Action) -> Array:
        """[B] β, clipped on both sides: in 32 dimensions the exact ratio soon falls to 0 for every sample."""
        limit = jnp.log(self.beta_clip)
        return stop_gradient(jnp.exp(jnp.clip(log_prob - action.log_prob, -limit, limit)))

    @property
    def outputs(self) -> int:
        """M"""
        return max(self.quantiles, 1)

    def check(self) -> None:
        if self.cvar < 1 and self.quantiles < 2:
            raise UserError("agent.cvar below 1 needs a distribution: set agent.quantiles to 2 or more.")

    def check_logged(self) -> None:
        super().check_logged()
        if not self.critic.learns_from_logs:
            raise UserError(
                f"{self.name} learns from the vectors that ranked its slates, and a log has none."
            )
        if self.td == "decomposed" and self.beta:
            raise UserError("β needs action densities, which a log lacks. Set agent.beta=false.")

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        values = {
            "v": MLP(self.critic_widths, self.outputs, gain=0.1),
            "q": self.critic.head(self, catalogue),
        }
        return super().heads(catalogue) | values

    def rates(self) -> Mapping[str, float]:
        return {"v": self.v_rate, "q": self.q_rate}

    def memory(self) -> Memory:
        if self.n_step == 1:
            return super().memory()
        return NStepReplay(self.replay_size, self.n_step, self.gamma, updates=self.updates)

    def update(self, state: Weights, catalogue: Catalogue, batch: Transition) -> tuple[Weights, Metrics]:
        rewards, own = jax.tree.map(lambda x: self.reward_scale * x, (batch.rewards, batch.own_reward))
        return super().update(state, catalogue, batch._replace(rewards=rewards, own_reward=own))

    def shaped[State](self, state: State) -> State:
        """`state` as a value reads it: only `shaping` of the gradient passes."""
        return _with_gradient_scaled(state, self.shaping)

    def td_values(self, nets: Networks, batch: Transition, state: Array) -> Values:
        """The values that the TD component compares. `state` is the online encoder's."""
        net, after, shaped = nets.online, nets.target.encode(batch.successor), self.shaped(state)
        return Values(
            # In decomposed TD, V only follows Q, so it has nothing to teach the encoder.
            v=lambda: net.v(stop_gradient(state) if self.td_learning().decomposed else shaped),
            q=lambda: self.q(net, shaped, batch.action),
            next_v=lambda: nets.target.v(after),
            next_q=lambda: self._next_q(nets, batch.successor, after),
        )

    def state_weights(self, log_prob: Array, action: Action) -> Array:
        """[B] each transition's weight in stateTD."""
        return self.ratio(log_prob, action) if self.beta else jnp.ones(len(log_prob))

    def losses(self, nets: Networks, batch: Transition) -> Metrics:
        td, net = self.td_learning(), nets.online
        state = net.encode(batch.observation)
        values, log_prob = self.td_values(nets, batch, state), self.log_prob(net, state, batch)
        beta = self.state_weights(log_prob, batch.action)
        metrics, advantage = td.losses(values, batch, beta)
        if td.decomposed:
            metrics |= stop_gradient(_discrepancy(log_prob, batch.action, beta))
        replayed = Replayed(batch, state, self.preference(net, state), log_prob, advantage)
        return metrics | self.own_losses(nets, replayed)

    def _next_q(self, nets: Networks, successor: Observation, state: Array) -> Array:
        if type(self).greedy_q is not TDAgent.greedy_q:
            return self.greedy_q(nets, state)
        return self.q(nets.target, state, self.critic.next_action(nets, successor, state))


def _with_gradient_scaled[State](state: State, share: float) -> State:
    """The same values, through which only `share` of a gradient passes."""

    def scaled(x: Array) -> Array:
        return (
            stop_gradient(x) + share * (x - stop_gradient(x)) if jnp.issubdtype(x.dtype, jnp.floating) else x
        )

    return jax.tree.map(scaled, state)


def _discrepancy(log_prob: Array, action: Action, beta: Array) -> Metrics:
    """How far the policy has moved since it acted. α compares densities per dimension."""
    now, then = (jnp.exp(x / action.vector.shape[-1]) for x in (log_prob, action.log_prob))
    return {
        "beta": beta.mean(),
        "alpha": jnp.nan_to_num(jnp.abs(now - then)).mean(),  # a log may lack the earlier probability
        "beta_ess": beta.mean() ** 2 / (beta**2).mean(),
    }
