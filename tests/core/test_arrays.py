"""Top-K, replay and encoders against plain references."""

import collections

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from scipy import stats

from jaxrec import replay
from jaxrec.networks.encoders import ENCODERS, HEADS, Pool
from jaxrec.ops.topk import best_items, top_k

jitted_top_k = jax.jit(top_k, static_argnums=1)


@given(
    st.sampled_from([(6, 6), (65, 1), (3260, 6), (1003, 16), (1003, 40)]),
    st.integers(0, 99),
    st.sampled_from([3, 10**6]),
)
def test_top_k_equals_a_sort_even_with_ties(shape, seed, levels):
    items, k = shape
    scores = np.random.default_rng(seed).integers(levels, size=(3, items)).astype(np.float32)
    found = np.asarray(jitted_top_k(scores, k))
    np.testing.assert_array_equal(np.take_along_axis(scores, found, 1), -np.sort(-scores)[:, :k])
    assert all(len(set(row)) == k for row in found)


def test_nan_scores_still_give_item_numbers():
    found = jitted_top_k(np.full((3, 3260), np.nan, np.float32), 6)
    assert ((found >= 0) & (found < 3260)).all()


def test_best_items_works_in_blocks_and_respects_bans():
    random, sizes = np.random.default_rng(0), []
    vectors, table = random.normal(size=(101, 4)).astype("f"), random.normal(size=(20_000, 4)).astype("f")
    order = np.argsort(-vectors @ table.T)

    def score(block):
        sizes.append(len(block))
        return block @ table.T

    items, _ = best_items(score, jnp.array(vectors), 3, jnp.array(np.c_[order[:, :2], np.full(101, -1)]))
    np.testing.assert_array_equal(items, order[:, 2:5])
    assert sizes[-1] <= 32


def test_padding_bans_nothing_and_banned_items_come_last():
    items, scores = best_items(lambda x: x, jnp.array([[1.0, 2, 3, 4]]), 4, jnp.array([[-1, 2, 1]]))
    assert items[0, :2].tolist() == [3, 0] and sorted(items[0, 2:].tolist()) == [1, 2]
    assert np.isneginf(scores[0, 2:]).all()


@given(st.integers(1, 3), st.integers(1, 10), st.integers(1, 9))
def test_replay_holds_the_newest_rows(size, capacity, writes):
    buffer = replay.empty(np.zeros(size, np.int32), capacity)
    model = collections.deque(maxlen=max(capacity // size, 1) * size)
    for write in range(writes):
        batch = 2**24 + 1 + size * write + np.arange(size, dtype=np.int32)  # beyond what float32 holds
        buffer = replay.add(buffer, batch, write)
        model.extend(batch)
    assert sorted(buffer["int32"][: replay.filled(buffer, writes, size), 0].tolist()) == list(model)


def test_replay_samples_the_filled_rows_uniformly():
    ids = jnp.arange(20)
    batch = {
        "id": ids,
        "even": ids % 2 == 0,
        "pair": jnp.stack([-ids, 2 * ids], 1),
        "none": jnp.zeros((20, 0)),
    }
    drawn = replay.sample(jax.random.key(0), replay.add(replay.empty(batch, 20), batch, 0), batch, 7, 7000)
    jax.tree.map(
        lambda x, source: np.testing.assert_array_equal(x, source[drawn["id"]], strict=True), drawn, batch
    )
    counts = np.bincount(drawn["id"], minlength=20)
    assert counts[7:].sum() == 0
    assert stats.chisquare(counts[:7]).pvalue > 0.01


def test_pool_equals_unfolded_attention():
    random = np.random.default_rng(0)
    query, items = random.normal(size=(2, 5)).astype("f"), random.normal(size=(2, 7, 3)).astype("f")
    wq, wk = random.normal(size=(5, HEADS, 3)), random.normal(size=(3, HEADS, 3))
    present = np.arange(7) >= np.array([[0], [4]])
    expected = nn.dot_product_attention(
        np.einsum("bq,qnd->bnd", query, wq)[:, None],
        np.einsum("bhf,fnd->bhnd", items, wk),
        items[:, :, None].repeat(HEADS, 2),
        mask=present[:, None, None],
    )
    folded = {"params": {"Dense_0": {"kernel": np.einsum("qnd,fnd->qnf", wq, wk).reshape(5, -1)}}}
    np.testing.assert_allclose(
        Pool().apply(folded, query, items, present), expected.reshape(2, -1), atol=1e-4
    )


def test_both_modes_of_differentiation_match_finite_differences_through_pool():
    random = np.random.default_rng(0)
    query, items = random.normal(size=(3, 2)).astype("f"), random.normal(size=(3, 5, 4)).astype("f")
    present = np.arange(5) >= np.array([[0], [3], [5]])
    params = Pool().init(jax.random.key(0), query, items, present)
    check_grads(jax.jit(lambda *x: Pool().apply(params, *x, present)), (query, items), 1, eps=1e-2)


@pytest.mark.parametrize("name", ["attention", "sasrec"])
def test_encoders_ignore_padding_and_only_sasrec_sees_order(name):
    random, encoder = np.random.default_rng(0), ENCODERS[name](8)
    profile, items = random.normal(size=(2, 3)).astype("f"), random.normal(size=(2, 6, 4)).astype("f")
    present = np.arange(6) >= np.array([[3], [6]])  # the second history is empty
    params = jax.jit(encoder.init)(jax.random.key(0), profile, items, present)
    encode = jax.jit(lambda items: encoder.apply(params, profile, items, present))
    np.testing.assert_allclose(encode(items), encode(np.where(present[..., None], items, 9)), atol=1e-5)
    assert np.allclose(encode(items), encode(items[:, [0, 1, 2, 5, 4, 3]]), atol=1e-5) == (
        name == "attention"
    )
