"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation.

Shapes: T steps of a rollout, B sessions.
"""

from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.base import Metrics
from jaxrec.agents.parts.building import BuiltSlate, SampledPicks
from jaxrec.agents.parts.critics import OrderedSlateCritic
from jaxrec.agents.parts.exploration import Exploration
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.parts.slates import SlateHead, TopK
from jaxrec.agents.td import TDAgent
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.errors import MeaninglessError
from jaxrec.core.experience import Observation, Transition
from jaxrec.core.settings import setting
from jaxrec.losses import clipped_surrogate, generalised_advantages
from jaxrec.replay import Memory, Minibatches


class Ppo(TDAgent):
    """Its TD errors are r + γ V(s') − V(s), or Q(s, a) − V(s) if decomposed."""

    name = "ppo"
    critic = OrderedSlateCritic()
    standard_learns = "v"

    td: str = "standard"
    updates: int = 8
    tau: float = 0.02
    sigma: float = 0.3
    head: str = setting(
        "sequential",
        "Pick items in turn from a shortlist, or take the top K of one noisy vector.",
        choices=("sequential", "top-k"),
    )
    shortlist: int = setting(64, "Items that the sequential head picks from.", low=1, high=4096)
    steps: int = setting(16, "Steps of every session in an iteration.", low=1, high=10_000)
    lam: float = setting(0.8, "GAE's λ: 0 trusts the values, and 1 trusts the rollout.", low=0, high=1)
    clip: float = setting(0.2, "How far an action's probability may move in one iteration.", above=0)
    entropy: float = setting(0.0, "Weight of the policy's entropy, beside advantages of deviation 1.", low=0)
    supervision: float = setting(1.0, "Weight of predicting each shown item's own reward.", low=0)
    pick_rate: float = setting(1e-3, "Learning rate of the sequential head.", low=0)

    def check(self) -> None:
        super().check()
        if self.n_step > 1:
            raise MeaninglessError("ppo has no agent.n_step: agent.lam sets how far its targets look ahead.")

    def memory(self) -> Memory:
        return Minibatches(self.steps, updates=self.updates)

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        return super().heads(catalogue) | BuiltSlate.heads(catalogue, self.width)

    def rates(self) -> Mapping[str, float]:
        return {**super().rates(), "picker": self.pick_rate}

    def slate_head(self, net: Network) -> SlateHead:
        return BuiltSlate(net, self.shortlist) if self.head == "sequential" else TopK()

    def exploration(self) -> Exploration:
        return SampledPicks(self.item_noise) if self.head == "sequential" else super().exploration()

    def scores(self, policy: dict, catalogue: Catalogue, observation: Observation) -> Array:
        """With the sequential head, the scores that choose its shortlist."""
        net = self.network(policy, catalogue)
        if isinstance(head := self.slate_head(net), BuiltSlate):
            return net.actor.all_scores(head.preference(net.encode(observation), observation).vector)
        return super().scores(policy, catalogue, observation)

    def losses(self, nets: Networks, batch: Transition) -> Metrics:
        flat, net = batch.flattened(), nets.online
        state = net.encode(flat.observation)
        log_prob = self.log_prob(net, state, flat)
        # A lagging target would bias every error of a rollout alike, and GAE adds them up.
        values = self.td_values(nets._replace(target=nets.frozen), flat, state)
        td, beta = self.td_learning(), self.state_weights(log_prob, flat.action)
        metrics, errors = td.losses(values, flat, beta)
        assert errors is not None
        decay = self.gamma * self.lam
        advantage = generalised_advantages(errors.reshape(batch.left.shape), batch.ended, decay).ravel()
        if not self.quantiles:  # λ-returns. They would overstate a distribution's spread.
            metrics, _ = td.losses(values, flat._replace(own_reward=flat.reward + advantage - errors), beta)

        # Rewarding surprise is the gradient of the entropy, for any way of exploring.
        advantage = _standardised(advantage) - self.entropy * stop_gradient(log_prob - log_prob.mean())
        metrics["loss_actor"] = clipped_surrogate(
            log_prob - flat.action.log_prob, advantage, self.clip
        ).mean()
        if isinstance(head := self.slate_head(net), BuiltSlate):
            loss = head.prediction_loss(
                state, flat.observation, flat.action.slate, flat.rewards / self.reward_scale
            )
            metrics["loss_rewards"] = self.supervision * loss
        return metrics | {"surprise": -flat.action.log_prob.mean()}


def _standardised(x: Array) -> Array:
    return (x - x.mean()) / jnp.sqrt(x.var() + 1e-12)
