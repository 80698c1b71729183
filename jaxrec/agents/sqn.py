"""Self-supervised Q-learning (Xin et al., 2020): a click head recommends, and a Q head shapes its encoder."""

from jax import Array

from jaxrec.agents.base import Metrics
from jaxrec.agents.deep import DeepAgent, Network, Networks, click_loss
from jaxrec.agents.dqn import Dqn
from jaxrec.agents.td import Replayed
from jaxrec.networks.heads import Preference


class Sqn(Dqn):
    name = "sqn"
    ranker = "actor"

    sigma: float = DeepAgent.sigma
    rate: float = DeepAgent.rate
    item_rate: float = DeepAgent.item_rate
    shaping: float = 0.03
    credit: float = 0.0

    def preference(self, net: Network, state: Array) -> Preference:
        return net.actor(state)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        clicks = click_loss(nets.online, replayed.preference, replayed.batch)
        return super().own_losses(nets, replayed) | {"loss_clicks": clicks}
