"""A learned head that builds a slate one item at a time, knowing those already picked.

It has two stages, as a production recommender does. The actor predicts each item's own reward, and its best
items form a shortlist. A `Picker`, trained for the long run, then fills the slate from that list.
Shapes: B sessions, K items a slate, C shortlisted items, J turns, H items of history, F item features.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.parts.exploration import NEVER, Exploration, with_item_noise
from jaxrec.agents.parts.network import Network
from jaxrec.agents.parts.slates import Ranking, SlateHead
from jaxrec.core.experience import PADDING, Action, Shortlist, Transition
from jaxrec.networks import per_item_zeros
from jaxrec.ops.arrays import rows
from jaxrec.ops.topk import pick_in_turn


class Picker(nn.Module):
    """Untrained, it picks items in proportion to their predicted reward."""

    features: Array
    """[N, F]"""
    hidden: int
    slate_size: int

    @nn.compact
    def __call__(self, state: Array, history: Array, listed: Shortlist) -> Callable[[Array], Array]:
        """A function from which items are picked [B, J, C] to the logits [B, J, C] of the next pick."""
        items, width = self.features.shape
        vectors = rows(self.features, listed.items)
        context = nn.Dense(self.hidden)(state)
        into = self.param("into", nn.initializers.lecun_normal(), (width + 1, self.hidden))
        out = self.param("out", nn.zeros_init(), (self.hidden, width + 2))

        # What does not change from pick to pick: an item's own bias, and how long ago the user had it.
        by_age = nn.Dense(history.shape[1], kernel_init=nn.zeros_init())(nn.relu(context))
        seen = (listed.items[:, None] == history[..., None]) & (history != PADDING)[..., None]
        bias: Any = self.param("item_bias", per_item_zeros, (items,))
        fixed = rows(bias, listed.items) + (seen * by_age[..., None]).sum(1)
        predicted = jnp.where(listed.scores > -jnp.inf, listed.scores, 0)

        def logits(picked: Array) -> Array:
            share = picked.astype(vectors.dtype) / self.slate_size
            so_far = share @ vectors  # [B, J, F]
            told = jnp.concatenate([so_far, share.sum(-1, keepdims=True)], -1)
            own, trust, likeness = jnp.split(nn.relu(context[:, None] + told @ into) @ out, [width, width + 1], -1)
            # One number avoids (or seeks) more of the same, whatever it is. That is learned much the fastest.
            wanted = own / width**0.5 + likeness * so_far
            return jnp.exp(trust) * predicted[:, None] + wanted @ vectors.mT + fixed[:, None]

        return logits


class Exposure(nn.Module):
    """The log of the most that an item can earn in each position."""

    @nn.compact
    def __call__(self, size: int) -> Array:
        return self.param("logs", nn.zeros_init(), (size,))


@dataclasses.dataclass(frozen=True)
class BuiltSlate(SlateHead):
    """Needs the heads `actor` (an `ItemHead`) and `picker`, and `exposure` for its loss."""

    net: Network
    shortlist: int
    """C"""

    def listed(self, ranking: Ranking) -> Shortlist:
        """The best items, with the log of the share of a position's reward that each is predicted to earn."""
        items, rough = ranking.shortlist(self.shortlist)
        logits = self.net.actor.slate_scores(self.net.actor(ranking.state), items)
        return Shortlist(items, jnp.where(rough > -jnp.inf, stop_gradient(nn.log_sigmoid(logits)), -jnp.inf))

    def logits(self, ranking: Ranking, listed: Shortlist) -> Callable[[Array], Array]:
        assert ranking.observation is not None
        return self.net.picker(ranking.state, ranking.observation.history, listed)

    def choose(self, ranking: Ranking) -> tuple[Array, Array]:
        listed = self.listed(ranking)
        logits = self.logits(ranking, listed)
        return _fill(listed, lambda picked, _: logits(picked[:, None])[:, 0], ranking.size)

    def prediction_loss(self, state: Array, batch: Transition) -> Array:
        """The Poisson deviance of each shown item's reward, which is least at its mean. Losses count as 0."""
        actor, earned = self.net.actor, jnp.maximum(batch.rewards, 0)
        logits = actor.slate_scores(actor(state), batch.action.slate)
        log_mean = nn.log_sigmoid(logits) + self.net.exposure(logits.shape[1])
        return jnp.mean(jnp.exp(log_mean) - earned * log_mean)


@dataclasses.dataclass(frozen=True)
class SampledPicks(Exploration):
    """Draws each pick of a `BuiltSlate` from its softmax. The shortlist is stored with the action."""

    depends_on_bans = False

    item_noise: Array | float
    """The scale of Gumbel noise in choosing the shortlist, so that any item can enter it."""

    def act(self, key: Array, ranking: Ranking) -> Action:
        head: Any = ranking.head
        list_key, pick_key = jax.random.split(key)
        listed = head.listed(with_item_noise(list_key, ranking, self.item_noise))
        logits = head.logits(ranking, listed)
        noise = jax.random.gumbel(pick_key, (ranking.size, *listed.items.shape), jnp.float32)
        slate, _ = _fill(listed, lambda picked, turn: logits(picked[:, None])[:, 0] + noise[turn], ranking.size)
        action = Action.plain(slate)._replace(shortlist=listed)
        return action._replace(log_prob=self.log_prob(ranking, action))

    def log_prob(self, ranking: Ranking, action: Action) -> Array:
        head: Any = ranking.head
        listed, size = action.shortlist, action.slate.shape[1]
        assert listed is not None
        taken = action.slate[:, :, None] == listed.items[:, None]  # [B, K, C]
        turn = (taken * jnp.arange(size, 0, -1)[:, None]).max(1, keepdims=True)  # counted down; 0 for never
        picked = turn > jnp.arange(size, 0, -1)[:, None]
        closed = picked | (listed.scores == -jnp.inf)[:, None]
        logits = jnp.where(closed, NEVER, head.logits(ranking, listed)(picked))
        return jnp.where(taken, nn.log_softmax(logits), 0).sum((1, 2))


def _fill(listed: Shortlist, rescore: Callable[[Array, Array], Array], size: int) -> tuple[Array, Array]:
    places, scores = pick_in_turn(rescore, listed.scores > -jnp.inf, size)
    return jnp.take_along_axis(listed.items, places, 1), scores
