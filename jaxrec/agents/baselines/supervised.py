"""The TD paper's supervised baseline: predict clicks, and show the likeliest."""

from jaxrec.agents.base import Metrics
from jaxrec.agents.deep import DeepAgent, click_loss
from jaxrec.agents.parts.network import Networks
from jaxrec.core.experience import Transition


class Supervised(DeepAgent):
    name = "supervised"

    def losses(self, nets: Networks, batch: Transition) -> Metrics:
        net = nets.online
        return {"loss_clicks": click_loss(net, net.actor(net.encode(batch.observation)), batch)}
