"""Self-supervised Q-learning (Xin et al., 2020): a click head recommends, and a Q head shapes its encoder."""

from jaxrec.agents.base import Metrics
from jaxrec.agents.deep import click_loss
from jaxrec.agents.parts.critics import ItemCritic
from jaxrec.agents.parts.network import Networks
from jaxrec.agents.q_learning.base import CREDIT
from jaxrec.agents.td import Replayed, TDAgent
from jaxrec.core.settings import setting


class Sqn(TDAgent):
    name = "sqn"
    critic = ItemCritic()

    q_rate: float = 5e-4
    shaping: float = 0.03
    credit: float = setting(0.0, CREDIT, low=0)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        net, batch = nets.online, replayed.batch
        return {
            "loss_credit": self.credit * self.critic.credit_loss(net, replayed.state, batch),
            "loss_clicks": click_loss(net, replayed.preference, batch),
        }
