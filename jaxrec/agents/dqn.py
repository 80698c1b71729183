"""DQN (Mnih et al., 2015) and Dueling DQN (Wang et al., 2016) for slates.

Q is the mean of the slate's item values, so the best slate is exactly the top K.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.base import Action, Metrics
from jaxrec.agents.deep import Network, Networks
from jaxrec.agents.td import Replayed, TDAgent
from jaxrec.core.errors import MeaninglessError, UserError
from jaxrec.core.settings import setting
from jaxrec.envs.protocol import Catalogue
from jaxrec.networks.heads import ItemHead, Preference
from jaxrec.ops.topk import best_items


class Dqn(TDAgent):
    name = "dqn"
    ranker = "q"

    sigma: float = 0.01  # item values span a fifth of what click logits do
    rate: float = 5e-4
    q_rate: float = 5e-4
    item_rate: float = 1e-3
    shaping: float = 1.0
    credit: float = setting(
        100.0, "Weight of each item's own reward against its slate's; 0 ignores it.", low=0
    )

    def check_logged(self) -> None:
        if self.td == "decomposed" and self.beta:
            raise UserError("β needs action densities, which a log lacks. Set agent.beta=false.")

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        return super().heads(catalogue) | {"q": ItemHead(catalogue.items, 4 * self.width, (self.outputs,))}

    def item_values(self, net: Network, state: Array, slate: Array) -> Array:
        """[B, M, K]"""
        return net.q.slate_scores(net.q(state), slate)

    def preference(self, net: Network, state: Array) -> Preference:
        return Preference(*map(self.worth, net.q(state)))

    def q(self, net: Network, state: Array, action: Action) -> Array:
        return self.item_values(net, state, action.slate).mean(-1)

    def greedy_q(self, nets: Networks, state: Array) -> Array:
        # Double Q-learning: the online head chooses, and the target head values.
        net = nets.frozen
        best, _ = best_items(net.q.all_scores, self.worth(net.q(state).vector), net.catalogue.slate_size)
        return self.item_values(nets.target, state, best).mean(-1)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        # The items of a slate share one future, so its noise cancels from the differences between them.
        batch = replayed.batch
        errors = self.worth(self.item_values(nets.online, replayed.state, batch.action.slate)) - batch.rewards
        return {"loss_credit": self.credit * jnp.var(errors, axis=1).mean()}


class DuelingDqn(Dqn):
    name = "dueling-dqn"

    td: str = "standard"

    def check(self) -> None:
        super().check()
        if self.td == "decomposed":
            raise MeaninglessError(
                "dueling-dqn has no decomposed form: its V is a part of Q, trained by Q's loss."
            )

    def item_values(self, net: Network, state: Array, slate: Array) -> Array:
        advantage = net.q(state)
        mean = advantage.vector @ net.catalogue.items.mean(0) + net.q.item_bias.mean()
        return net.q.slate_scores(advantage._replace(intercept=net.v(state) - mean), slate)
