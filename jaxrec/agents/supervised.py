"""The paper's non-RL baseline: predict clicks, and show the likeliest."""

from jaxrec.agents.base import Metrics, Transition
from jaxrec.agents.deep import DeepAgent, Networks, click_loss


class Supervised(DeepAgent):
    name = "supervised"

    def losses(self, nets: Networks, batch: Transition) -> Metrics:
        net = nets.online
        return {"loss_clicks": click_loss(net, net.actor(net.encode(batch.observation)), batch)}
