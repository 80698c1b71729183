"""Ways to explore, each with the probability of what it does. `DeepAgent.exploration` returns one.

Shapes: B sessions, K items a slate, N items.
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import norm

from jaxrec.agents.parts.slates import Ranking
from jaxrec.core.experience import Action
from jaxrec.ops.topk import top_k, without

NEVER = -1e30  # stands for a logit of -inf, whose gradient would be NaN


class Exploration:
    """Subclass it for another way to explore."""

    depends_on_bans: ClassVar[bool] = True
    """Whether `log_prob` does. If so, each action is stored with the bans that it was drawn under."""

    def draw(self, key: Array, ranking: Ranking) -> tuple[Array, Array]:
        """The slates [B, K] to show, and the vectors [B, F] behind them."""
        raise NotImplementedError

    def log_prob(self, ranking: Ranking, action: Action) -> Array:
        """[B] the log probability that exploring around `ranking` gives `action`."""
        raise NotImplementedError

    def act(self, key: Array, ranking: Ranking) -> Action:
        """A drawn action with its log probability."""
        action = Action(*self.draw(key, ranking), jnp.zeros(len(ranking.vector)))
        return action._replace(log_prob=self.log_prob(ranking, action))


@dataclasses.dataclass(frozen=True)
class GaussianNoise(Exploration):
    """Adds noise of deviation `sigma` to the preference vector. Its `log_prob` is the vector's density."""

    depends_on_bans = False

    sigma: Array | float
    """The same for each of the F entries."""

    def draw(self, key: Array, ranking: Ranking) -> tuple[Array, Array]:
        vector = ranking.vector + self.sigma * jax.random.normal(key, ranking.vector.shape, jnp.float32)
        return ranking._replace(vector=vector).slate(), vector

    def log_prob(self, ranking: Ranking, action: Action) -> Array:
        return norm.logpdf(action.vector, ranking.vector, jnp.maximum(self.sigma, 1e-6)).sum(-1)


@dataclasses.dataclass(frozen=True)
class CatalogueNoise(GaussianNoise):
    """Also adds Gumbel noise to each item's score, so that any item can be shown.

    Given its noisy vector, a session's slate is then drawn as by `SampledSlates`. But one draw serves all B
    sessions, and `log_prob` is still the vector's density, so neither costs a pass over [B, N].
    """

    temperature: Array | float
    """The scale of the noise. Lower is greedier."""

    def draw(self, key: Array, ranking: Ranking) -> tuple[Array, Array]:
        vector_key, item_key = jax.random.split(key)
        return super().draw(vector_key, with_item_noise(item_key, ranking, self.temperature))


def with_item_noise(key: Array, ranking: Ranking, scale: Array | float) -> Ranking:
    """`ranking` with Gumbel noise on each item's score, the same for all sessions."""
    items = jax.eval_shape(ranking.scores).shape[1]
    noise = jax.lax.optimization_barrier(scale * jax.random.gumbel(key, (items,), jnp.float32))
    return ranking._replace(score=lambda *given: ranking.score(*given) + noise)


@dataclasses.dataclass(frozen=True)
class EpsilonGreedy(Exploration):
    """With probability `epsilon`, shows a uniformly random slate instead of the head's."""

    epsilon: Array | float
    """Between 0 and 1."""

    def draw(self, key: Array, ranking: Ranking) -> tuple[Array, Array]:
        coin, shuffle = jax.random.split(key)
        lots = jax.random.uniform(shuffle, jax.eval_shape(ranking.scores).shape, jnp.float32)
        random = top_k(without(lots, ranking.banned), ranking.size)
        explores = jax.random.bernoulli(coin, self.epsilon, (len(random), 1))
        return jnp.where(explores, random, ranking.slate()), ranking.vector

    def log_prob(self, ranking: Ranking, action: Action) -> Array:
        allowed = (ranking.scores() > -jnp.inf).sum(1, keepdims=True, dtype=jnp.float32)
        uniform = -jnp.log(jnp.maximum(allowed - jnp.arange(ranking.size), 1)).sum(1)
        greedy = (action.slate == ranking.slate()).all(1)
        return jnp.logaddexp(
            jnp.log(self.epsilon) + uniform, jnp.where(greedy, jnp.log1p(-self.epsilon), -jnp.inf)
        )


@dataclasses.dataclass(frozen=True)
class SampledSlates(Exploration):
    """Draws items in turn from the softmax of scores / `temperature`, without replacement (Plackett-Luce).

    It takes the slate head's place while exploring. Its `log_prob` has a gradient, as policy gradients need.
    """

    temperature: Array | float
    """Above 0. Lower is greedier."""

    def draw(self, key: Array, ranking: Ranking) -> tuple[Array, Array]:
        logits = ranking.scores() / self.temperature
        return top_k(logits + jax.random.gumbel(key, logits.shape, jnp.float32), ranking.size), ranking.vector

    def log_prob(self, ranking: Ranking, action: Action) -> Array:
        logits = jnp.maximum(
            without(ranking.score(ranking.vector, ranking.state) / self.temperature, ranking.banned), NEVER
        )
        shown = jnp.take_along_axis(logits, action.slate, 1)
        others = jax.nn.logsumexp(jnp.maximum(without(logits, action.slate), NEVER), 1, keepdims=True)
        # At each position the choice was among the items not shown, and those shown there or later.
        remaining = jnp.logaddexp(others, jax.lax.cumlogsumexp(shown, 1, reverse=True))
        return (shown - remaining).sum(1)
