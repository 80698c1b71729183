"""The best slate for a user who takes at most one item (Ie et al., 2019).

An item is taken with probability weight / (1 + the slate's weights). Its gain is its value less that of
taking nothing, and is -inf if it may not be shown.
Shapes: B sessions, C items on offer, K items a slate.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.ops.topk import Picks, pick_in_turn, top_k


def expected_gain(weights: Array, gains: Array) -> Array:
    """[B] of slates whose items have `weights` and `gains` [B, K]."""
    return (weights * gains).sum(1) / (1 + weights.sum(1))


def top_k_slate(weights: Array, gains: Array, k: int) -> Array:
    """[B, k] columns. It ignores that items take clicks from each other, so it can be far from the best."""
    return top_k(weights * gains, k)


def greedy_slate(weights: Array, gains: Array, k: int) -> Array:
    """[B, k] columns, each the one that adds most to those before it."""
    allowed = gains > -jnp.inf
    earned = weights * jnp.where(allowed, gains, 0)

    def rescore(picks: Picks) -> Array:
        so_far = [(x * picks.mask).sum(1, keepdims=True) for x in (earned, weights)]
        return (so_far[0] + earned) / (1 + so_far[1] + weights)

    return pick_in_turn(rescore, allowed, k)[0]


def exact_slate(weights: Array, gains: Array, k: int) -> Array:
    """[B, k] the best columns, by Dinkelbach's method, which takes a few rounds.

    A slate beats the gain θ exactly if its sum of weight × (gain − θ) is above θ, and a top-K maximises that.
    """

    def improve(found: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        level = found[1]
        slate = top_k(weights * (gains - level[:, None]), k)
        own_weights, own_gains = (jnp.take_along_axis(x, slate, 1) for x in (weights, gains))
        reached = expected_gain(own_weights, jnp.where(own_gains > -jnp.inf, own_gains, 0))
        return slate, jnp.maximum(reached, level), reached > level

    # No slate's gain is below this, so the first round can only raise it.
    floor = jnp.minimum(gains, 0).min(1, where=gains > -jnp.inf, initial=0)
    start = jnp.zeros((len(gains), k), jnp.int32), floor, jnp.ones(len(gains), bool)
    return jax.lax.while_loop(lambda found: found[2].any(), improve, start)[0]


OPTIMISERS = frozendict({"exact": exact_slate, "greedy": greedy_slate, "top-k": top_k_slate})
