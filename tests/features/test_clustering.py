import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jaxrec.core.errors import UserError
from jaxrec.features import FuzzyClusters

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.normal(size=(90, 3)) + 3 * np.eye(3)[np.arange(90) % 3]


def fit(points, **options):
    return FuzzyClusters.fit(points, **{"clusters": 3, "fuzziness": 1.5, "ridge": 0} | options)


def test_equals_textbook_c_means():
    start = fit(POINTS, iterations=0)
    centres = start.centres @ np.linalg.inv(start.whitener) + start.mean
    for _ in range(101):
        distances = cdist(POINTS, centres, "mahalanobis", VI=np.linalg.inv(np.cov(POINTS.T))) + 1e-12
        memberships = 1 / ((distances[:, :, None] / distances[:, None]) ** 4).sum(-1)
        centres = (memberships**1.5).T @ POINTS / (memberships**1.5).sum(0)[:, None]
    np.testing.assert_allclose(fit(POINTS).transform(POINTS), memberships, atol=1e-4)


def test_the_objective_never_rises():
    objectives = [fit(POINTS, iterations=count).objective(POINTS) for count in (0, 1, 2, 100)]
    assert (np.diff(objectives) < 1e-3).all() and objectives[-1] < objectives[0]


def test_memberships_are_affine_invariant():
    moved = POINTS @ np.array([[9, 1, 0], [0, 0.2, 0.1], [1, 0, 3]]) + 5
    np.testing.assert_allclose(fit(moved).transform(moved), fit(POINTS).transform(POINTS), atol=1e-3)


def test_a_singular_covariance_needs_a_ridge():
    flat = POINTS[:, [0, 1, 0]]
    with pytest.raises(UserError, match="singular"):
        fit(flat)
    np.testing.assert_allclose(fit(flat, ridge=1e-6, fuzziness=1.001).transform(flat).sum(1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"), [({"clusters": 91}, "90 users"), ({"fuzziness": 1}, "above 1")]
)
def test_mistakes(options, message):
    with pytest.raises(UserError, match=message):
        fit(POINTS, **options)
