"""Exact top-K over a catalogue, in bounded memory."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrec.core.errors import UserError
from jaxrec.ops.arrays import length

GROUP = 8
LANES = 32  # blocks hold a multiple of this many sessions, which fills whole vector registers
FEW = 16  # beyond this k, sorting beats taking one maximum after another


def top_k(scores: Array, k: int) -> Array:
    """The columns [B, k] of each row's k highest `scores` [B, N], best first."""
    if k > scores.shape[1]:
        raise UserError(f"A slate of {k} cannot be filled from {scores.shape[1]} items.")
    if k > FEW:
        # Without the barrier XLA may merge a later slice into top_k and fall back to a full sort.
        return lax.optimization_barrier(lax.top_k(scores, k))[1]
    return _by_groups(scores.T, k).T.astype(jnp.int32)


def _by_groups(scores: Array, k: int) -> Array:
    """[k, B] from `scores` [N, B]. With sessions last, every step is vectorised and free of branches.

    Items are dealt into groups, and the best k items lie in the k groups with the best maxima.
    """
    items, batch = scores.shape
    if items <= GROUP * (k + 2):
        return _one_by_one(scores, k)
    groups = items // GROUP
    maxima = functools.reduce(jnp.maximum, [scores[i * groups : (i + 1) * groups] for i in range(GROUP)])
    members = _by_groups(maxima, k)[:, None] + groups * jnp.arange(GROUP)[:, None]
    left_over = jnp.broadcast_to(jnp.arange(GROUP * groups, items)[:, None], (items % GROUP, batch))
    candidates = jnp.concatenate([members.reshape(-1, batch), left_over])
    return _pick(candidates, _one_by_one(_pick(scores, candidates), k))


def _one_by_one(scores: Array, k: int) -> Array:
    # Two float maxima run several times faster on a CPU than one argmax.
    places = -jnp.arange(len(scores), dtype=jnp.float32)[:, None]

    def take(scores: Array, _: None) -> tuple[Array, Array]:
        best = jnp.where(scores == scores.max(0), places, places[-1]).max(0)
        return jnp.where(places == best, -jnp.inf, scores), -best.astype(jnp.int32)

    # -inf marks what is taken, so no score may start there.
    return lax.scan(take, jnp.maximum(scores, jnp.finfo(scores.dtype).min), length=k, unroll=True)[1]


def _pick(values: Array, places: Array) -> Array:
    return jnp.take_along_axis(values, places, 0, mode="clip")


class Picks(NamedTuple):
    """A slate that is being filled from C columns."""

    mask: Array  # [B, C] bool: those picked so far
    columns: Array  # [B, k] the same in order, and then -1
    turn: Array  # how many that is


def pick_in_turn(rescore: Callable[[Picks], Array], allowed: Array, k: int) -> tuple[Array, Array]:
    """k different columns [B, k] of `allowed` [B, C], and their scores.

    Each is the best by `rescore`, which gives scores [B, C] knowing the picks before it.
    """
    numbers = jnp.arange(allowed.shape[1], dtype=jnp.float32)

    def pick(picks: Picks, _: None) -> tuple[Picks, Array]:
        scores = jnp.where(allowed, rescore(picks), -jnp.inf)
        # A banned column comes after every allowed one, but before one that is already picked.
        left = jnp.where(picks.mask, -jnp.inf, jnp.maximum(scores, jnp.finfo(scores.dtype).min))
        # As in `_one_by_one`, two maxima beat an argmax.
        best = -jnp.where(left == left.max(1, keepdims=True), -numbers, -numbers[-1]).max(1, keepdims=True)
        column = best.astype(jnp.int32)
        columns = jnp.where(jnp.arange(k) == picks.turn, column, picks.columns)
        score = jnp.take_along_axis(scores, column, 1, mode="clip")[:, 0]
        return Picks(picks.mask | (numbers == best), columns, picks.turn + 1), score

    none = Picks(jnp.zeros(allowed.shape, bool), jnp.full((len(allowed), k), -1, jnp.int32), jnp.int32(0))
    picks, scores = lax.scan(pick, none, length=k)
    return picks.columns, scores.T


def linear_scores(vectors: Array, table: Array, bias: Array) -> Array:
    """[B, N] = `vectors` [B, F] · `table` [N, F] + `bias` [N], laid out as `top_k` reads it."""
    return (lax.optimization_barrier(table @ vectors.T) + bias[:, None]).T


def best_items(
    score: Callable[[Any], Array], sessions: Any, k: int, banned: Array | None = None
) -> tuple[Array, Array]:
    """Each session's k best items [B, k] and their scores.

    `sessions` is a pytree with a leading axis of B, and `score` maps part of it to [b, N].
    Items in `banned` [B, any] come last, with a score of -inf; negative entries ban nothing.
    """

    items = jax.eval_shape(lambda: score(sessions)).shape[1]
    return in_blocks(lambda block: best_allowed(score(block[0]), k, block[1]), (sessions, banned), items)


def best_allowed(scores: Array, k: int, banned: Array | None) -> tuple[Array, Array]:
    """`best_items` for `scores` [B, N] that are already worked out."""
    scores = without(scores, banned)
    items = top_k(scores, k)
    return items, _pick(scores.T, items.T).T


def without(scores: Array, banned: Array | None) -> Array:
    """`scores` [B, N] with -inf for the items in `banned` [B, any]. Negative entries ban nothing."""
    if banned is None:
        return scores
    places = scores.T.at[banned, jnp.arange(scores.shape[0])[:, None]]
    return places.set(-jnp.inf, mode="drop", wrap_negative_indices=False).T


def in_blocks(function: Callable[[Any], Any], sessions: Any, items: int) -> Any:
    """Applies a batched `function` to so few sessions at a time that their [b, items] scores stay small."""
    count = length(sessions)
    blocks = -(-count // block_size(items))
    if blocks == 1:
        return function(sessions)
    size = -(-count // (blocks * LANES)) * LANES
    order = jnp.arange(blocks * size).reshape(blocks, size).clip(max=count - 1)
    results = lax.map(function, jax.tree.map(lambda x: x[order], sessions))
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], results)


def block_size(items: int) -> int:
    """Sessions scored at once: a CPU wants the scores in its cache, an accelerator wants few kernels."""
    scores = 2**18 if jax.default_backend() == "cpu" else 2**26
    return max(scores // items // LANES, 1) * LANES
