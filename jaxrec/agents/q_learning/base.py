"""What the learners share that show the items of highest value."""

from typing import Any, ClassVar

from jaxrec.agents.base import Metrics
from jaxrec.agents.parts.critics import ItemCritic
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.td import Replayed, TDAgent
from jaxrec.core.settings import setting
from jaxrec.networks import ItemHead, Preference

CREDIT = "Weight of each item's own reward against its slate's; 0 ignores it."


class QAgent(TDAgent):
    """A TD learner without an actor: its `ItemCritic` ranks the items. A subclass needs only a `name`."""

    critic: ClassVar[ItemCritic] = ItemCritic()

    sigma: float = 0.01  # item values span a fifth of what click logits do
    rate: float = 5e-4
    q_rate: float = 5e-4
    item_rate: float = 1e-3
    shaping: float = 1.0
    credit: float = setting(100.0, CREDIT, low=0)

    def ranker(self, net: Network) -> ItemHead:
        return net.q

    def preference(self, net: Network, state: Any) -> Preference:
        return self.critic.preference(net, state)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        return {
            "loss_credit": self.credit * self.critic.credit_loss(nets.online, replayed.state, replayed.batch)
        }
