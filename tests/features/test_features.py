import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import NearestNeighbors

from experiments.recogym_features import forest_scores
from jaxrec.core.errors import UserError
from jaxrec.evaluation.ranking import hits
from jaxrec.features import SubLinEmb, fit_features, max_mean

ITEMS, USERS, LENGTH = 70, 200, 12
RANDOM = np.random.default_rng(0)
HISTORIES = RANDOM.integers(ITEMS, size=(USERS, LENGTH), dtype=np.int32)
HISTORIES[np.arange(LENGTH) < RANDOM.integers(6, size=(USERS, 1))] = -1
VIEWS = pd.DataFrame(HISTORIES).stack().rename("item").reset_index().query("item >= 0")
COUNTS = VIEWS.groupby(["level_0", "item"]).size().unstack(fill_value=0).to_numpy()
FREQUENCIES = COUNTS / COUNTS.sum(1, keepdims=True)


@jax.jit
def transform(feature, history, *own):
    return feature.transform(history, *own)


@pytest.fixture(scope="module")
def sublinear():
    return SubLinEmb.fit(HISTORIES, ITEMS, neighbours=20)


def test_counts_equal_a_group_by():
    np.testing.assert_array_equal(transform(fit_features("counts", HISTORIES, ITEMS), HISTORIES), COUNTS)


def test_recency():
    history = np.array([[-1, 2, 0, 2]])
    np.testing.assert_allclose(
        transform(fit_features("recency", history, 3), history), [[0.7, 0, 1.49]], 1e-6
    )


@pytest.mark.parametrize("rank", [5, 50])
def test_svd_equals_scikit_learns(rank):
    svd = fit_features(f"svd-{rank}", HISTORIES, ITEMS)
    basis = TruncatedSVD(rank, algorithm="arpack", random_state=0).fit(np.log1p(COUNTS)).components_
    np.testing.assert_allclose(svd.components @ svd.components.T, basis.T @ basis, atol=1e-5)
    np.testing.assert_allclose(svd.scores(HISTORIES), np.log1p(COUNTS) @ basis.T @ basis, atol=1e-5)


@pytest.mark.parametrize("blocks", [1, 5])
def test_sublinear_is_the_max_mean_of_mahalanobis_neighbours(sublinear, blocks):
    points = np.array(transform(sublinear.svd, HISTORIES), np.float64)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    inverse = np.linalg.inv(np.cov(points.T) + 1e-6 * np.eye(50))
    search = NearestNeighbors(n_neighbors=20, metric="mahalanobis", metric_params={"VI": inverse})
    nearest = search.fit(points).kneighbors(return_distance=False)  # leaves each user out
    order = np.argsort(np.asarray(sublinear.dominant)[nearest], kind="stable")
    expected = max_mean(FREQUENCIES[np.take_along_axis(nearest, order, 1).T], blocks)
    coded = transform(sublinear.replace(blocks=blocks), HISTORIES, np.arange(USERS))
    np.testing.assert_allclose(coded, expected, atol=1e-6)


def test_one_block_of_everyone_is_the_mean_frequency(sublinear):
    coded = transform(sublinear.replace(neighbours=USERS, blocks=1), HISTORIES[:1])
    np.testing.assert_allclose(coded[0], FREQUENCIES.mean(0), atol=1e-6)


def test_entirety_joins_the_standalone_features_even_without_views():
    history = np.vstack([HISTORIES[:3], np.full(LENGTH, -1)])
    svd, coded, recency, plan = (
        fit_features(name, HISTORIES, ITEMS) for name in ("svd-50", "sublinemb-150", "recency", "entirety")
    )
    memberships = jax.jit(SubLinEmb.memberships)(coded, history)
    parts = [transform(svd, history), memberships, transform(coded, history), transform(recency, history)]
    assert np.isfinite(np.hstack(parts)).all()
    np.testing.assert_allclose(transform(plan, history), np.hstack(parts), atol=1e-4)


def test_identical_users_give_finite_features():
    same = np.zeros_like(HISTORIES)
    assert np.isfinite(transform(fit_features("entirety", same, ITEMS), HISTORIES[:4])).all()


def test_the_forest_learns_nothing_from_shuffled_labels():
    random = np.random.default_rng(0)
    view = random.integers(20, size=2000)
    features = np.eye(20)[view]

    def hit_rate(labels):
        return hits(forest_scores(features[:1000], labels, features[1000:], 20), view[1000:], 2).mean()

    assert hit_rate(view[:1000]) == 1
    assert hit_rate(random.permutation(view[:1000])) < 0.3


@pytest.mark.parametrize(
    ("name", "items", "message"),
    [
        ("entirity", ITEMS, "entirety"),
        ("svd-500", ITEMS, "rank"),
        ("sublinemb-5k", ITEMS, "5000 neighbours among 200"),
        ("sublinemb-7", ITEMS, "equal blocks"),
        ("counts", 5, "outside"),
    ],
)
def test_mistakes(name, items, message):
    with pytest.raises(UserError, match=message):
        fit_features(name, HISTORIES, items)
