"""What TD3 and SAC share: a bounded preference vector, and two critics of which the lower one counts.

Shapes: B sessions, M quantiles (or 1), F item features.
"""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.parts.critics import Critic
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.parts.td import Values
from jaxrec.agents.td import TDAgent
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.errors import MeaninglessError
from jaxrec.core.experience import Action, Transition
from jaxrec.networks import MLP, ItemHead, Preference


class Twins(nn.Module):
    widths: tuple[int, ...]
    outputs: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return jnp.stack([MLP(self.widths, self.outputs, gain=0.1)(x) for _ in range(2)])


class TwinCritic(Critic):
    def head(self, agent: Any, catalogue: Catalogue) -> nn.Module:
        return Twins(agent.critic_widths, agent.outputs)

    def both(self, net: Network, state: Array, vector: Array) -> Array:
        """[2, B, M]"""
        return net.q(jnp.concatenate([state, vector], -1))

    def lower(self, net: Network, state: Array, vector: Array) -> Array:
        """[B, M]. A whole distribution is taken from one critic, since a mix of two is neither's."""
        first, second = self.both(net, state, vector)
        return jnp.where((first.mean(1) <= second.mean(1))[:, None], first, second)

    def q(self, net: Network, state: Array, action: Action) -> Array:
        return self.lower(net, state, action.vector)


class TwinAgent(TDAgent):
    """A subclass gives `drawn_value`. If decomposed, V follows that, so no action needs a weight."""

    critic: ClassVar[TwinCritic] = TwinCritic()

    td: str = "standard"
    beta: bool = False
    rate: float = 5e-4
    shaping: float = 1.0

    def drawn_value(self, key: Array, net: Network, state: Array) -> Array:
        """[B, M] the value of `state`, from one action that `net` draws in it."""
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        if self.beta:
            raise MeaninglessError(
                f"{self.name} has no agent.beta: its V follows a fresh action of today's policy."
            )

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        actor = ItemHead(catalogue.items, 4 * self.width, biased=False, gain=0.3)
        return super().heads(catalogue) | {"actor": actor}

    def preference(self, net: Network, state: Array) -> Preference:
        vector, intercept = net.actor(state)
        return Preference(jnp.tanh(vector), intercept)

    def td_values(self, nets: Networks, batch: Transition, state: Array) -> Values:
        key, target = jax.random.fold_in(batch.key, 1), nets.target
        return (super().td_values(nets, batch, state))._replace(
            q=lambda: self.critic.both(nets.online, self.shaped(state), batch.action.vector),
            next_q=lambda: self.drawn_value(key, target, target.encode(batch.successor)),
            followed=lambda: self.drawn_value(key, nets.frozen, stop_gradient(state)),
        )
