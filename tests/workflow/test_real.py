"""Figures on real held-out clicks: against plain references, and through every verb."""

import json
import zipfile
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score

import jaxrec
from jaxrec.core.config import read_preset
from jaxrec.evaluation import counting
from jaxrec.evaluation.real import Exam, RealClicks
from jaxrec.evaluation.statistics import select_best
from jaxrec.reporting.real import defeats, real_table, verdict
from jaxrec.sweeps.planning import make_plan
from tests.core.worlds import ITEMS, rated_log


@pytest.fixture(scope="module")
def run(train, rated):
    settings = {"agent.width": 32, "run": {"iterations": 1200, "evaluate_every": 400, "log_every": 400}}
    return train(settings, env=rated, sessions=32, batch=32)


def split(log):
    """Each user's training clicks, and the set of held-out ones, for users who have both."""
    clicks = log[log["rating"] >= 4]
    early, late = (
        clicks[rows].groupby("user")["item"] for rows in (clicks["time"] < 20, clicks["time"] >= 20)
    )
    return pd.DataFrame({"history": early.agg(list), "truth": late.agg(set)}).dropna()


def plain_figures(slates, truths):
    gains, pairs = 1 / np.log2(np.arange(10) + 2), list(zip(slates, truths, strict=True))
    return {
        "ndcg": np.mean(
            [gains @ np.isin(slate, list(truth)) / gains[: len(truth)].sum() for slate, truth in pairs]
        ),
        "recall": np.mean([len(truth & set(slate)) / len(truth) for slate, truth in pairs]),
    }


@given(st.integers(0, 10**6))
def test_ndcg_is_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth, scores = random.random((6, 30)) < random.random((6, 1)), random.random((6, 30))
    asked = truth.any(1)
    found = Exam(None, sparse.csr_array(truth)).figures(np.argsort(-scores)[:, :10])
    assert found["ndcg"] == pytest.approx(ndcg_score(truth[asked], scores[asked], k=10))


def test_ease_is_each_items_ridge_regression_on_the_others():
    clicks = (np.random.default_rng(0).random((300, 8)) < 0.4).astype(np.float32)
    weights = counting.ease_weights(sparse.csr_array(clicks))
    expected = Ridge(counting.EASE_RIDGE, fit_intercept=False).fit(clicks[:, 1:], clicks[:, 0]).coef_
    np.testing.assert_allclose(weights[:, 0], [0, *expected], atol=1e-5)


def test_popular_follows_the_protocol_also_where_ease_ranks_only_some_items(rated, monkeypatch):
    log, users = rated_log(), split(rated_log())
    counts = np.bincount(log.query("rating >= 4 and time < 20")["item"], minlength=ITEMS)
    order = np.argsort(-counts, kind="stable")
    slates = [order[~np.isin(order, history)][:10] for history in users["history"]]
    assert rated.report["real"]["popular"] == pytest.approx(plain_figures(slates, users["truth"]))
    monkeypatch.setattr(counting, "EASE_ITEMS", 12)
    exam = RealClicks.of(rated.events, ITEMS).held_out
    assert (
        exam.figures(counting.counting_slates(rated.events, exam)["popular"])
        == rated.report["real"]["popular"]
    )


def test_the_reported_figures_are_those_of_what_is_served(run):
    users = split(rated_log())
    served = run.policy(1).recommend(users["history"].tolist(), users.index.tolist(), k=10)
    expected = plain_figures(served["item"].astype(int).to_numpy().reshape(-1, 10), users["truth"])
    assert run.results.loc[1, ["ndcg", "recall"]].to_dict() == pytest.approx(expected, abs=1e-3)
    real = ["ndcg", "recall", "validation_ndcg", "popular_ndcg", "ease_recall"]
    pd.testing.assert_frame_equal(run.evaluate()[real], run.results[real])


def test_the_default_policy_learns_by_acting_to_beat_counting(run):
    curve = run.curves.groupby("iteration")["ndcg"].mean()
    popular = run.results["popular_ndcg"][0]
    assert curve[0] < 1.5 * popular and curve[1200] > 2 * popular
    assert run.results["repeat_rate"].max() == 0


def test_checkpoints_and_settings_are_picked_on_validation_rows(run):
    every = run.evaluate(checkpoint="all").groupby("iteration")["validation_ndcg"].mean()
    assert set(run.evaluate(checkpoint="best-real")["iteration"]) == {every.idxmax()}

    results = run.results.assign(agent="lucky", ndcg=0.9, validation_ndcg=0.1)
    results = pd.concat([results, results.assign(agent="sound", ndcg=0.3, validation_ndcg=0.2)])
    assert select_best(results, "agent", "ndcg").loc[0, ["agent", "mean"]].tolist() == ["sound", 0.3]


def test_the_verbs_give_real_figures_and_say_when_a_policy_loses(run, cli, rated, tmp_path):
    real = json.loads(cli("evaluate", run.path, "--json").stdout)["real"]
    assert real["ndcg"] == run.results["ndcg"].tolist() and real["ease"] == rated.report["real"]["ease"]
    assert "This policy loses to" in cli("evaluate", run.path, "--checkpoint", 0).stdout
    results = run.results.assign(popular_ndcg=0.1, ease_ndcg=0.2)
    assert defeats(real_table(results.assign(ndcg=0.15), ["agent"])).startswith(
        "This policy loses to ease on"
    )
    assert defeats(real_table(results.assign(ndcg=0.25), ["agent"])) == ""

    jaxrec.report(run, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"{run.results['ndcg'].mean():.3f}" in page and "Real NDCG@10 of" in page
    assert [axes.get_ylabel() for axes in run.plot().axes] == ["greedy reward", "real ndcg"]


def test_the_verdict_names_what_is_wrong(rated):
    assert rated.report["trust"]["repeat_share"] == pytest.approx({"real": 0, "simulated": 0}, abs=1e-5)
    share = rated.report["trust"]["popular_share"]
    assert share["simulated"] == pytest.approx(share["real"], abs=0.05)
    real = rated.report["real"] | {"oracle": {"ndcg": 0.0}}
    text = " ".join(verdict(rated.report | {"calibration_error": 0.1, "real": real}))
    assert "poorly calibrated" in text and "oracle loses to popular and ease" in text
    for errors, words in [(1, "not clearly better"), (3, "beats both")]:
        real["oracle"] = {"ndcg": real["ease"]["ndcg"] + errors * real["lead_se"]["ease"]}
        assert words in verdict(rated.report | {"real": real})[-1]


def test_a_known_user_is_served_from_the_log_and_sees_nothing_again(run, cli):
    own = rated_log().query("user == 7")
    clicked = own.query("rating >= 4")["item"].tolist()
    everything = run.recommend(clicked, 7, k=ITEMS)
    expected = everything[~everything["item"].astype(int).isin(own["item"])]
    assert len(expected) < len(everything)
    assert run.recommend(user=7, k=ITEMS)["item"].tolist() == expected["item"].tolist()
    assert (
        json.loads(cli("recommend", run.path, "--user", 7, "--json").stdout)["items"]
        == expected["item"][:6].tolist()
    )
    both = run.recommend(user=[3, 7])
    assert both.query("row == 1")["item"].tolist() == expected["item"][:6].tolist()
    assert len(run.recommend(user=7, k=ITEMS, exclude_seen=False)) == ITEMS


def test_the_paper_preset_gives_the_papers_shape(rated):
    def settings(**given):
        return make_plan(rated, {"agent": "hac"} | given, {}, {}, 1).points[0].flat()

    keys = "agent.encoder", "agent.tower", "agent.explore", "agent.critic_widths", "env.repeats"
    assert itemgetter(*keys)(settings()) == ("recency", "learned", "catalogue", (64, 64), False)
    paper = settings(**read_preset("paper"))
    assert itemgetter(*keys)(paper) == ("attention", "features", "vector", (256, 64), True)


def test_movielens(real_data, tmp_path, optimised_cli):
    optimised_cli("fit", real_data / "ml-1m.zip", "--out", tmp_path / "sim")
    report = jaxrec.Simulator.open(tmp_path / "sim").report
    assert report["auc"] >= 0.815 and report["log_loss"] <= 0.535
    ndcg = {name: report["real"][name]["ndcg"] for name in ("popular", "ease", "oracle")}
    assert [ndcg["popular"], ndcg["ease"]] == pytest.approx([0.076, 0.130], abs=0.001)
    short = "--seeds=1", "--iterations=3000", "--set=run.eval_sessions=256", "--set=run.evaluate_every=3000"
    optimised_cli("train", "--env", tmp_path / "sim", *short, "--out", tmp_path / "run")
    run = jaxrec.load(tmp_path / "run")
    assert ndcg["oracle"] > 0.175 and run.results["ndcg"][0] > ndcg["ease"]
    assert run.results["reward"][0] > run.references["constant"]

    with zipfile.ZipFile(real_data / "ml-1m.zip") as archive:
        films = [line.split("::") for line in archive.read("ml-1m/movies.dat").decode("latin-1").splitlines()]
    genres, catalogue = {film[0]: film[2] for film in films}, run.policy().catalogue
    famous = np.array(catalogue.names.items)[np.argsort(-catalogue.popularity)]
    shares = []
    for genre in ("Horror", "Children's", "Musical", "Western"):
        history = [film for film in famous if genre in genres[film]][:8]
        shares.append(np.mean([genre in genres[film] for film in run.recommend(history, k=10)["item"]]))
    assert np.mean(shares) >= 0.5  # after a tenth of the usual training


def test_grocery_is_calibrated_and_its_oracle_beats_counting(real_data):
    report = jaxrec.fit(real_data / "amazon-2014/grocery_reindexed.tsv.gz").report
    ndcg = [report["real"][name]["ndcg"] for name in ("popular", "ease", "oracle")]
    assert ndcg[:2] == pytest.approx([0.053, 0.075], abs=0.001) and ndcg[2] > 0.16
    assert report["calibration_error"] < 0.04
