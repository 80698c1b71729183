"""SlateQ (Ie et al., 2019): a slate's value is that of each item being taken, weighed by a learned choice.

Unlike RecSim's agent it also learns the value of taking nothing, which is no end of the session.
The heads: `actor` gives the choice's logits, `nothing` that value, and `q` each item's gain over it.
Shapes: B sessions, K items a slate, M quantiles (or 1).
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.base import Metrics
from jaxrec.agents.parts.exploration import EpsilonGreedy, Exploration
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.parts.slates import Ranking, SlateHead
from jaxrec.agents.parts.td import Values
from jaxrec.agents.q_learning.base import QAgent
from jaxrec.agents.td import Replayed
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.errors import MeaninglessError
from jaxrec.core.experience import Action, Transition
from jaxrec.core.settings import setting
from jaxrec.networks import MLP
from jaxrec.ops.choice import OPTIMISERS
from jaxrec.ops.topk import top_k

LARGEST_LOGIT = 10.0  # where a click is certain logits grow without end, and float32 would lose small weights


@dataclasses.dataclass(frozen=True)
class BestForChoice(SlateHead):
    net: Network

    def choose(self, ranking: Ranking) -> tuple[Array, Array]:
        net, state = self.net, ranking.state
        choice = net.actor(state)
        logits = net.actor.all_scores(choice.vector) + choice.intercept[:, None]
        gains = ranking.scores() + net.agent.preference(net, state).intercept[:, None]
        weights = jnp.exp(jnp.clip(logits, -LARGEST_LOGIT, LARGEST_LOGIT))
        offered = getattr(ranking.observation, "candidates", None)
        if offered is not None:
            weights, gains = (jnp.take_along_axis(x, offered, 1, mode="clip") for x in (weights, gains))
            gains = jnp.where(offered >= 0, gains, -jnp.inf)
        slate = OPTIMISERS[net.agent.slate_choice](weights, gains, ranking.size)
        slate = jnp.take_along_axis(slate, top_k(jnp.take_along_axis(gains, slate, 1), ranking.size), 1)
        scores = jnp.take_along_axis(gains, slate, 1)
        return slate if offered is None else jnp.take_along_axis(offered, slate, 1), scores


class SlateQ(QAgent):
    name = "slateq"

    td: str = "standard"
    slate_choice: str = setting("exact", "How the best slate is found.", choices=tuple(OPTIMISERS))
    epsilon: float = setting(0.1, "The share of slates that are random.", above=0, high=1)

    def check_world(self, catalogue: Catalogue) -> None:
        if catalogue.clicks != "single" and catalogue.slate_size > 1:
            raise MeaninglessError(
                "slateq needs users who take at most one item of a slate, but these take several. Try ppo."
            )

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        return super().heads(catalogue) | {"nothing": MLP(self.critic_widths, self.outputs, gain=0.1)}

    def slate_head(self, net: Network) -> SlateHead:
        return BestForChoice(net)

    def exploration(self) -> Exploration:
        return EpsilonGreedy(self.epsilon)

    def outcomes(self, net: Network, state: Array, slate: Array) -> Array:
        """[B, M, K + 1] the value of each item being taken, and last of none."""
        gains = self.critic.item_values(net, state, slate)
        return net.nothing(state)[..., None] + jnp.pad(gains, ((0, 0), (0, 0), (0, 1)))

    def choice_logits(self, net: Network, state: Array, slate: Array) -> Array:
        """[B, K + 1] in the order of `outcomes`."""
        return jnp.pad(net.actor.slate_scores(net.actor(state), slate), ((0, 0), (0, 1)))

    def q(self, net: Network, state: Array, action: Action, key: Array | None = None) -> Array:
        """The mean over the user's choice, or with a `key` one drawn choice."""
        logits = self.choice_logits(net, state, action.slate)
        chances = nn.softmax(logits)
        if key is not None:
            chances = nn.one_hot(jax.random.categorical(key, logits), logits.shape[1], dtype=logits.dtype)
        return (self.outcomes(net, state, action.slate) * chances[:, None]).sum(-1)

    def td_values(self, nets: Networks, batch: Transition, state: Array) -> Values:
        # A mixture's quantiles are not the mean of its parts', so a distribution needs a drawn choice.
        key, target = batch.key if self.quantiles else None, nets.target

        def next_q() -> Array:
            best = self.ranking_of(target, batch.successor, target.catalogue.not_offered(batch.successor))
            return self.q(target, best.state, best.greedy(), key)

        outcomes, taken = self.outcomes(nets.online, self.shaped(state), batch.action.slate), _taken(batch)
        return (super().td_values(nets, batch, state))._replace(
            q=lambda: (outcomes * taken[:, None]).sum(-1),
            next_q=next_q,
            followed=lambda: self.q(nets.frozen, stop_gradient(state), batch.action, key),
        )

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        logits = self.choice_logits(nets.online, replayed.state, replayed.batch.action.slate)
        return {"loss_choice": optax.softmax_cross_entropy(logits, _taken(replayed.batch)).mean()}


def _taken(batch: Transition) -> Array:
    """[B, K + 1] one-hot."""
    return jnp.column_stack([batch.clicks, ~batch.clicks.any(1)]).astype(jnp.float32)
