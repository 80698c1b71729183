import json
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import top_k_accuracy_score

from jaxrec.core.errors import UserError
from jaxrec.envs.recogym import impressions
from jaxrec.evaluation.offpolicy import doubly_robust, ips, self_normalised
from jaxrec.evaluation.ranking import hits


def logged(click, propensity, user=None):
    user = np.arange(len(click)) if user is None else user
    return SimpleNamespace(user=user, click=np.array(click), propensity=np.array(propensity))


@pytest.fixture(scope="module")
def shown(logs):
    return impressions(logs["default"])


def test_the_logging_policy_gets_the_logged_rate(shown):
    for estimate in (ips(shown, shown.propensity), self_normalised(shown, shown.propensity)):
        assert estimate.value == pytest.approx(shown.click.mean())
        assert estimate.effective_size == pytest.approx(len(shown.click))


def test_estimates_find_the_simulators_truth(shown, reference):
    real = json.loads((reference / "stats.json").read_text())["default"]
    truth = real["policies"]["popularity"]["expected_ctr"]
    target = shown.action == real["popularity_item"]
    for estimate in (
        ips(shown, target),
        self_normalised(shown, target),
        doubly_robust(shown, target, 0.02, 0.02),
    ):
        assert abs(estimate.value - truth["mean"]) < 4 * np.hypot(estimate.error, truth["se"])
        assert estimate.low > shown.click.mean()
        assert estimate.effective_size == pytest.approx(target.sum())


def test_by_hand():
    log, target = logged([1, 0, 1, 0], [0.5, 0.5, 0.25, 0.25]), [1, 0, 0.5, 0.5]
    with pytest.warns(UserWarning, match="rests on 2 clicks"):
        assert ips(log, target).value == 1
        assert self_normalised(log, target).value == pytest.approx(2 / 3)
        assert doubly_robust(log, target, 0.5, 0.25).value == 0.5
        assert ips(log, target).effective_size == 3


def test_intervals_cover_when_users_differ():
    random, user = np.random.default_rng(0), np.repeat(np.arange(100), 50)
    covered = 0
    for _ in range(300):
        click = random.random(len(user)) < random.choice([0.05, 0.55], 100)[user]
        estimate = ips(logged(click, np.full(len(user), 0.5), user), random.random(len(user)) < 0.5)
        covered += estimate.low < 0.3 < estimate.high
    assert 0.91 < covered / 300 < 0.99


@pytest.mark.parametrize("propensity", [0, -0.1, 1.5, np.nan])
def test_invalid_propensities_are_refused(propensity):
    with pytest.raises(UserError, match="no valid propensity"):
        ips(logged([1, 0], [0.5, propensity]), [1, 1])


@pytest.mark.parametrize(("target", "message"), [([0, 0], "none of"), ([1], "shape"), ([2, 0], "between")])
def test_bad_targets(target, message):
    with pytest.raises(UserError, match=message):
        self_normalised(logged([1, 0], [0.5, 0.5]), target)


def test_hit_rate():
    random = np.random.default_rng(0)
    scores, targets = random.random((500, 20)), random.integers(20, size=500)
    assert hits(scores, targets, 5).mean() == top_k_accuracy_score(targets, scores, k=5)
    np.testing.assert_allclose(hits(np.zeros_like(scores), targets, 5), 5 / 20)
    assert hits([[3, 1, 1, 0]] * 4, [0, 1, 2, 3], 2).tolist() == [1, 0.5, 0.5, 0]
    with pytest.raises(UserError, match="NaN"):
        hits(scores * np.nan, targets, 5)
