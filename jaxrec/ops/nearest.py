"""Each vector's nearest neighbours, in time that grows about linearly with their number.

Shapes: N vectors of F numbers, k neighbours each.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrec.ops.topk import best_items

MOST_EXACT = 8192  # vectors for which all pairs are compared
TREES, LEAF = 8, 512
BLOCK = 256  # vectors whose candidates are compared at once


def nearest(vectors: Array, k: int) -> Array:
    """[N, k] the rows with the largest product with each of `vectors` [N, F], best first.

    Beyond MOST_EXACT vectors it is approximate. Candidates come from the leaves of random projection trees
    (Dasgupta and Freund, 2008), and then from the neighbours of neighbours (Dong et al., 2011).
    """
    if len(vectors) <= MOST_EXACT:
        return _among(vectors, k)
    found = lax.map(lambda key: _in_leaves(key, vectors, k), jax.random.split(jax.random.key(0), TREES))
    first = found.transpose(1, 0, 2).reshape(len(vectors), -1)

    def best(vector: Array, candidates: Array) -> Array:
        candidates = jnp.sort(candidates)
        repeated = jnp.diff(candidates, prepend=-1) == 0
        return candidates[lax.top_k(jnp.where(repeated, -jnp.inf, vectors[candidates] @ vector), k)[1]]

    rough = lax.map(lambda one: best(*one), (vectors, first), batch_size=BLOCK)

    def refined(one: tuple[Array, Array]) -> Array:
        vector, own = one
        return best(vector, jnp.concatenate([own, rough[own[:16]].ravel()]))

    return lax.map(refined, (vectors, rough), batch_size=BLOCK)


def _among(vectors: Array, k: int) -> Array:
    return best_items(lambda some: some @ vectors.T, vectors, k)[0].astype(jnp.int32)


def _in_leaves(key: Array, vectors: Array, k: int) -> Array:
    """[N, k] the nearest within the same leaf of one tree, which halves its nodes at a median each level."""
    count = len(vectors)
    levels = max(math.floor(math.log2(count / max(LEAF, 2 * k))), 0)
    places = -(-count // 2**levels) * 2**levels  # a few vectors stand twice, so that leaves are equal
    members = jax.random.permutation(key, places).astype(jnp.int32)[None] % count
    for level in range(levels):
        # The line between two members follows the directions in which this node's vectors vary.
        ends = vectors[jax.random.choice(jax.random.fold_in(key, level), members, (2,), False, axis=1)]
        along = jnp.einsum("nmf,nf->nm", vectors[members], ends[:, 0] - ends[:, 1])
        members = jnp.take_along_axis(members, jnp.argsort(along), 1).reshape(2 * len(members), -1)
    found = lax.map(lambda leaf: leaf[_among(vectors[leaf], k)], members)
    return jnp.zeros((count, k), jnp.int32).at[members].set(found)
