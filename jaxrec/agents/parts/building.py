"""A learned head that builds a slate one item at a time, knowing those already picked.

It has two stages, as a production recommender does. The actor predicts each item's own reward, and its best
items form a shortlist. A `Picker`, trained for the long run, then fills the slate from that list.
Shapes: B sessions, K items a slate, C shortlisted items, J turns, H items of history, F item features.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxrec.agents.parts.exploration import NEVER, Exploration, with_item_noise
from jaxrec.agents.parts.network import Network
from jaxrec.agents.parts.slates import Ranking, SlateHead
from jaxrec.agents.parts.topics import FAST, TopicJudge, TopicTaste, by_topic
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import PADDING, Action, Observation, Shortlist
from jaxrec.networks import Preference, per_item_zeros
from jaxrec.ops.arrays import rows
from jaxrec.ops.topk import Picks, pick_in_turn


class Choosing(NamedTuple):
    """The two functions that a `Picker` makes for B sessions."""

    traces: Callable[[Array], Array]
    """Maps the columns of a slate [B, K] to what each pick adds to the summary [B, K, D]."""
    logits: Callable[[Array], Array]
    """Maps the summaries before J turns [B, J, D] to the logits [B, J, C] of their picks."""


class Picker(nn.Module):
    """Untrained, it picks items in proportion to their predicted reward."""

    catalogue: Catalogue
    hidden: int

    @nn.compact
    def __call__(self, state: Array, observation: Observation, listed: Shortlist) -> Choosing:
        catalogue, history, topics = self.catalogue, observation.history, self.catalogue.topic_count
        table, width = catalogue.items, catalogue.items.shape[1]
        if topics:
            table = jnp.hstack([table, nn.one_hot(catalogue.topics, topics, dtype=table.dtype)])
            judge = TopicJudge(name="topics")(state, by_topic(catalogue, observation))
        vectors = rows(table, listed.items)  # [B, C, F + topics]
        predicted = jnp.where(listed.scores > -jnp.inf, listed.scores, 0)
        context = nn.Dense(self.hidden)(state)
        into = self.param("into", nn.initializers.lecun_normal(), (width + 1, self.hidden))
        out = self.param("out", nn.zeros_init(), (self.hidden, width + 2))

        # What does not change from pick to pick: an item's own bias, and how long ago the user had it.
        by_age = nn.Dense(history.shape[1], kernel_init=nn.zeros_init())(nn.relu(context))
        seen = (listed.items[:, None] == history[..., None]) & (history != PADDING)[..., None]
        bias: Any = self.param("item_bias", per_item_zeros, (len(table),))
        fixed = rows(bias, listed.items) + (seen * by_age[..., None]).sum(1)

        def traces(columns: Array) -> Array:
            # An item that will not be clicked leaves no trace but the place that it takes.
            items, share = (
                jnp.take_along_axis(x, columns, 1, mode="clip") for x in (listed.items, predicted)
            )
            expected = rows(table, items) * jnp.exp(share)[..., None]
            return jnp.pad(expected, ((0, 0), (0, 0), (1, 0)), constant_values=1)

        def logits(so_far: Array) -> Array:
            mean = so_far[..., : 1 + width] / catalogue.slate_size
            own, trust, likeness = jnp.split(
                nn.relu(context[:, None] + mean @ into) @ out, [width, width + 1], -1
            )
            # One number avoids (or seeks) more of the same, whatever it is, and so is quickly learned.
            wanted = own / width**0.5 + likeness * mean[..., 1:]
            if topics:
                wanted = jnp.concatenate([wanted, judge(so_far[..., 1 + width :], mean[..., :1])], -1)
            return jnp.exp(trust) * predicted[:, None] + wanted @ vectors.mT + fixed[:, None]

        return Choosing(traces, logits)


class Exposure(nn.Module):
    """The log of the most that an item can earn in each position."""

    @nn.compact
    def __call__(self, size: int) -> Array:
        return FAST * self.param("logs", nn.zeros_init(), (size,))


@dataclasses.dataclass(frozen=True)
class BuiltSlate(SlateHead):
    """Its network needs an `ItemHead` called `actor`, and its own `heads`."""

    net: Network
    shortlist: int
    """C"""

    @staticmethod
    def heads(catalogue: Catalogue, width: int) -> dict[str, nn.Module]:
        taste = TopicTaste(catalogue.items.shape[1])
        return {"picker": Picker(catalogue, width), "exposure": Exposure(), "taste": taste}

    def preference(self, state: Array, observation: Any) -> Preference:
        """What predicts each item's own reward."""
        net = self.net
        vector, intercept = net.actor(state)
        if net.catalogue.topic_count:
            vector += net.taste(by_topic(net.catalogue, observation))
        return Preference(vector, intercept)

    def listed(self, ranking: Ranking) -> Shortlist:
        """The best items, with the log of the share of a position's reward that each is predicted to earn."""
        preference = self.preference(ranking.state, ranking.observation)
        items, rough = ranking._replace(vector=preference.vector).shortlist(self.shortlist)
        logits = self.net.actor.slate_scores(preference, items)
        return Shortlist(items, jnp.where(rough > -jnp.inf, stop_gradient(nn.log_sigmoid(logits)), -jnp.inf))

    def choose(self, ranking: Ranking) -> tuple[Array, Array]:
        return self.fill(ranking, self.listed(ranking))

    def fill(self, ranking: Ranking, listed: Shortlist, noise: Array | None = None) -> tuple[Array, Array]:
        """The slates and their logits. `noise` [K, B, C] is added to those of each turn."""
        choosing = self.net.picker(ranking.state, ranking.observation, listed)

        def rescore(picks: Picks) -> Array:
            so_far = (choosing.traces(picks.columns) * (picks.columns >= 0)[..., None]).sum(1, keepdims=True)
            return choosing.logits(so_far)[:, 0] + (0 if noise is None else noise[picks.turn])

        columns, scores = pick_in_turn(rescore, listed.scores > -jnp.inf, ranking.size)
        return jnp.take_along_axis(listed.items, columns, 1), scores

    def prediction_loss(self, state: Array, observation: Observation, slate: Array, rewards: Array) -> Array:
        """The Poisson deviance of each shown item's reward, which is least at its mean. Losses count as 0."""
        logits = self.net.actor.slate_scores(self.preference(state, observation), slate)
        log_mean = nn.log_sigmoid(logits) + self.net.exposure(logits.shape[1])
        return jnp.mean(jnp.exp(log_mean) - jnp.maximum(rewards, 0) * log_mean)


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
        noise = jax.random.gumbel(pick_key, (ranking.size, *listed.items.shape), jnp.float32)
        action = Action.plain(head.fill(ranking, listed, noise)[0])._replace(shortlist=listed)
        return action._replace(log_prob=self.log_prob(ranking, action))

    def log_prob(self, ranking: Ranking, action: Action) -> Array:
        head: Any = ranking.head
        listed, size = action.shortlist, action.slate.shape[1]
        assert listed is not None
        choosing = head.net.picker(ranking.state, ranking.observation, listed)
        columns = (action.slate[:, :, None] == listed.items[:, None]).argmax(-1)
        taken = nn.one_hot(columns, listed.items.shape[1], dtype=jnp.float32)  # [B, K, C]
        before = jnp.tri(size, k=-1, dtype=jnp.float32)
        closed = (before @ taken > 0) | (listed.scores == -jnp.inf)[:, None]
        logits = jnp.where(closed, NEVER, choosing.logits(before @ choosing.traces(columns)))
        return (taken * nn.log_softmax(logits)).sum((1, 2))
