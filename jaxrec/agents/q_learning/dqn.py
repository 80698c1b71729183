"""DQN (Mnih et al., 2015) and Dueling DQN (Wang et al., 2016) for slates."""

from jax import Array

from jaxrec.agents.parts.critics import ItemCritic
from jaxrec.agents.parts.network import Network
from jaxrec.agents.q_learning.base import QAgent
from jaxrec.core.errors import MeaninglessError


class Dqn(QAgent):
    name = "dqn"


class DuelingCritic(ItemCritic):
    """An item's value is V plus its advantage over the average item."""

    def item_values(self, net: Network, state: Array, slate: Array) -> Array:
        advantage = net.q(state)
        mean = advantage.vector @ net.items.mean(0) + net.q.item_bias.mean()
        return net.q.slate_scores(advantage._replace(intercept=net.v(state) - mean), slate)


class DuelingDqn(QAgent):
    name = "dueling-dqn"
    critic = DuelingCritic()

    td: str = "standard"

    def check(self) -> None:
        super().check()
        if self.td == "decomposed":
            raise MeaninglessError(
                "dueling-dqn has no decomposed form: its V is a part of Q, trained by Q's loss."
            )
