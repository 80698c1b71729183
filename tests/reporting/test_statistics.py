import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxrec.core.errors import UserError
from jaxrec.evaluation.inference import holm, interval
from jaxrec.evaluation.statistics import Comparison, compare, select_best, summarise
from tests.reporting.made_up import make_run, results_of

rewards = st.lists(st.floats(-20, 20), min_size=2, max_size=12)


def test_summary_matches_scipy():
    scores = np.random.default_rng(0).normal(13, 1, 11)
    [row] = summarise(results_of({"hac": scores}), "agent").to_dict("records")
    assert row["seeds"] == 11
    assert [row["mean"], row["sd"]] == pytest.approx([stats.tmean(scores), stats.tstd(scores)])
    assert row["iqm"] == pytest.approx(stats.trim_mean(scores, 0.25))
    assert row["gap_share"] == pytest.approx((scores.mean() - 12) / (14 - 12))


def test_many_seeds_give_the_percentile_bootstrap():
    scores = np.random.default_rng(0).exponential(size=200)
    expected = stats.bootstrap([scores], np.mean, method="percentile", random_state=1).confidence_interval
    assert interval(scores) == pytest.approx(tuple(expected), abs=0.01)


@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
def test_interval_covers_the_true_mean_with_few_seeds(seeds):
    low, high = interval(np.random.default_rng(0).normal(size=(seeds, 4000)))
    assert 0.91 < np.mean((low < 0) & (high > 0)) < 0.975


@given(rewards, rewards, st.randoms(use_true_random=False))
def test_summary_ignores_row_order_and_neighbours(scores, others, random):
    alone = summarise(results_of({"hac": scores}), "agent").set_index("agent")
    both = results_of({"dqn": others, "hac": scores})
    shuffled = both.iloc[random.sample(range(len(both)), len(both))]
    pd.testing.assert_frame_equal(summarise(shuffled, "agent").set_index("agent").loc[["hac"]], alone)
    assert alone["low"].item() - 1e-9 <= alone["mean"].item() <= alone["high"].item() + 1e-9


def test_one_seed_has_no_spread_interval_or_p_value():
    results = results_of({"hac": [12], "dqn": [9]})
    assert summarise(results, "agent")[["sd", "low", "high"]].isna().all(axis=None)
    pair = compare(results, "agent").iloc[0]
    assert pair["difference"] == 3
    assert pair[["low", "high", "p", "p_holm"]].isna().all()
    with pytest.raises(UserError, match="at least 2 seeds"):
        select_best(results, "agent")


def test_failed_and_unfinished_runs_are_counted_and_not_averaged():
    results = results_of({"hac": [10, 12, 99, 99, 99, np.inf], "dqn": [99]})
    results["status"] = ["finished", "finished", "failed", "running", "waiting", "finished", "failed"]
    table = summarise(results, "agent")
    assert table[["seeds", "failed", "unfinished"]].to_numpy().tolist() == [[2, 2, 2], [0, 1, 0]]
    np.testing.assert_equal(table["mean"].to_numpy(), [11, np.nan])


@pytest.mark.parametrize("oracle", [12.15, 12, 11])
def test_no_share_of_a_gap_that_is_noise(oracle):
    assert summarise(results_of({"hac": [13, 14]}).assign(oracle=oracle), [])["gap_share"].isna().all()


def test_runs_of_one_seed_are_one_piece_of_evidence():
    results = results_of({"hac": [1, 3], "dqn": [3, 5]})
    row = summarise(results, []).iloc[0]
    assert [row["seeds"], row["mean"], row["sd"]] == pytest.approx([2, 3, np.sqrt(2)])


def test_a_missing_value_is_a_setting_too():
    results = results_of({"hac": [1, 3], "dqn": [3, 5]}).assign(sigma=[np.nan, np.nan, 0.1, 0.1])
    assert summarise(results, "sigma")["mean"].tolist() == [2, 4]


def test_comparison_matches_scipy_on_the_shared_seeds():
    low, high = np.random.default_rng(0).normal([[10], [11]], 1, (2, 7))
    results = results_of({"dqn": low, "hac": high})
    results.loc[0, "status"] = "failed"
    pair = compare(results.iloc[::-1], "agent").iloc[0]
    expected = stats.ttest_rel(high[1:], low[1:])
    assert pair[["setting", "versus", "pairs", "failed"]].tolist() == ["hac", "dqn", 6, 1]
    assert pair[["p", "low", "high"]].tolist() == pytest.approx(
        [expected.pvalue, *expected.confidence_interval()]
    )


def test_identical_settings_do_not_differ():
    assert compare(results_of({"a": [1, 2], "b": [1, 2]}), "agent")["p"].item() == 1


def test_baseline_and_within_choose_the_pairs():
    run = make_run(grid={"agent": ["dqn", "hac"], "agent.td": ["standard", "decomposed"]})
    assert len(compare(run.results, run.swept)) == 6
    pairs = compare(run.results, "agent.td", within="agent", baseline="decomposed")
    assert sorted(pairs["agent"]) == ["dqn", "hac"]
    assert set(pairs["versus"]) == {"decomposed"}
    assert (pairs["difference"] < 0).all()
    pairs = compare(run.results, run.swept, baseline={"agent": "dqn", "agent.td": "standard"})
    assert pairs["versus"].tolist() == ["agent=dqn, agent.td=standard"] * 3


@pytest.mark.parametrize("by", [[], "agent"])
def test_one_setting_has_no_pairs(by):
    assert compare(results_of({"hac": [1, 2]}), by).empty


def test_holm_worked_example():
    corrected = holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005]))
    np.testing.assert_allclose(corrected, [0.03, 0.06, np.nan, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), max_size=20).map(np.array))
def test_holm_lies_between_no_correction_and_bonferroni(p):
    assert np.all((p <= holm(p)) & (holm(p) <= np.minimum(1, p * len(p))))


def test_best_is_scored_on_seeds_that_did_not_pick_it():
    best = select_best(results_of({"steady": [5, 5, 9, 9], "lucky": [6, 8, 1, 3]}), "agent").iloc[0]
    assert best[["agent", "pick_mean", "mean", "seeds", "candidates"]].tolist() == ["lucky", 7, 2, 2, 2]


def test_a_setting_cannot_win_on_its_survivors():
    results = results_of({"fragile": [99, np.nan, 99, 99], "steady": [5, 5, 5, 5, 5]})
    results.loc[1, "status"] = "failed"
    best = select_best(results, "agent").iloc[0]
    assert best[["agent", "skipped", "pick_seeds", "seeds"]].tolist() == ["steady", 1, 2, 3]
    with pytest.raises(UserError, match="No setting has finished"):
        select_best(results.assign(status="running"), "agent")


def test_each_environment_has_its_own_best():
    easy = results_of({"hac": [18, 19], "dqn": [17, 17]}).assign(clicks="saturated", constant=19.0)
    hard = results_of({"hac": [8, 8], "dqn": [9, 10]}).assign(clicks="calibrated")
    best = select_best(pd.concat([easy, hard]), ["clicks", "agent"])
    assert best[["agent", "pick_mean", "mean"]].to_numpy().tolist() == [["hac", 18, 19], ["dqn", 9, 10]]


def test_a_seed_counts_once_in_picking_the_best():
    results = results_of({"twice": [10, 0, 1, 1], "once": [6, 6, 1, 1]})
    best = select_best(pd.concat([results, results[:1]]), "agent").iloc[0]
    assert best[["agent", "pick_mean"]].tolist() == ["once", 6]


def test_environments_are_told_apart_by_their_settings_and_not_by_rounding():
    results = results_of({"hac": [3, 3], "dqn": [2, 2]})
    assert len(select_best(results.assign(**{"env.miss": [0, 0, 1, 1]}), ["env.miss", "agent"])) == 2
    assert len(select_best(results.assign(oracle=[14, 14, 14.00002, 14.00002]), "agent")) == 1


def test_a_pair_across_environments_is_warned_of():
    results = results_of({"hac": [3, 4], "dqn": [2, 2]}).assign(oracle=[14, 14, 19, 19])
    with pytest.warns(UserWarning, match="different environments"):
        assert compare(results, "agent")["difference"].item() == 1.5


@pytest.mark.parametrize("metric", ["ctr", "coverage", "repeat_rate"])
def test_intervals_of_a_share_stay_within_its_range(metric):
    results = results_of({"hac": [0.6, 0.9], "dqn": [0.5, 0.1]}).rename(columns={"reward": metric})
    assert summarise(results, "agent", metric)[["low", "high"]].to_numpy().tolist() == [[0, 1], [0, 1]]
    assert compare(results, "agent", metric).loc[0, ["low", "high"]].tolist() == [-1, 1]


def test_only_impossible_values_are_cut_from_an_interval():
    results = results_of({"hac": [2, 9]})
    results = results.assign(depth=results["reward"], ctr=results["reward"])  # a rate in percent
    free, depth, ctr = (summarise(results, "agent", name).iloc[0] for name in ("reward", "depth", "ctr"))
    assert free["low"] < 0
    assert (depth["low"], depth["high"]) == (1, free["high"])
    assert (ctr["low"], ctr["high"]) == (free["low"], free["high"])


@pytest.mark.parametrize("baseline", [None, 2])
def test_pairs_are_those_of_a_plain_loop(baseline, monkeypatch):
    monkeypatch.setattr("jaxrec.evaluation.statistics.BLOCK", 16)
    scores = np.random.default_rng(0).normal(size=(12, 5))
    results = results_of(dict(enumerate(scores)))
    results = results.assign(group=results["agent"] // 4, level=results["agent"] % 4)
    expected = []
    for a, b in itertools.combinations(np.argsort(-scores.mean(axis=1)), 2):
        if a // 4 == b // 4 and baseline in (None, a % 4, b % 4):
            a, b = (b, a) if a % 4 == baseline else (a, b)
            test = stats.ttest_rel(scores[a], scores[b])
            expected.append([a // 4, a % 4, b % 4, test.pvalue, *test.confidence_interval()])
    pairs = compare(results, "level", within="group", baseline=baseline)
    np.testing.assert_allclose(pairs[["group", "setting", "versus", "p", "low", "high"]], expected)


def test_the_first_pairs_keep_the_correction_for_all():
    results = make_run(grid={"agent": ["dqn", "hac"], "agent.sigma": range(9)}, seeds=8).results
    comparison = Comparison(results, "agent.sigma", "reward", within="agent")
    expected = compare(results, "agent.sigma", within="agent").groupby("agent").head(5)
    pd.testing.assert_frame_equal(comparison.table(comparison.first_rows(5)), expected.reset_index(drop=True))


def test_a_bound_on_the_tests_never_lowers_the_correction():
    results = make_run(grid={"agent.sigma": range(20)}, seeds=8).results
    whole = compare(results, "agent.sigma")
    bounded = Comparison(results, "agent.sigma", "reward", most_tests=40)
    table = bounded.table()
    assert (len(table), bounded.untested) == (19 + 18, 190 - 37)
    pd.testing.assert_frame_equal(table.drop(columns="p_holm"), whole[:37].drop(columns="p_holm"))
    np.testing.assert_allclose(table["p_holm"], holm(np.r_[table["p"], np.ones(190 - 37)])[:37])
    assert (table["p_holm"] >= whole["p_holm"][:37]).all()


@pytest.mark.parametrize(("options", "rows"), [({"baseline": 0}, 3999), ({"within": "couple"}, 2000)])
def test_memory_follows_the_pairs_that_are_asked_for(options, rows):
    results = results_of(dict(enumerate(np.random.default_rng(0).normal(size=(4000, 2)))))
    tracemalloc.start()
    pairs = compare(results.assign(couple=results["agent"] // 2), "agent", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(pairs) == rows
    assert peak < 20e6  # the numbers of every pair alone take 128 MB


def test_mistakes_are_named():
    results = results_of({"hac": [1, 2], "dqn": [1, 2]})
    with pytest.raises(UserError, match="Did you mean 'agent'"):
        summarise(results, "agnet")
    with pytest.raises(UserError, match="Did you mean 'reward'"):
        select_best(results, "agent", "rewad")
    with pytest.raises(UserError, match="matches 0 settings"):
        compare(results, "agent", baseline="a2c")
    with pytest.raises(UserError, match="no runs"):
        summarise(results.iloc[:0], "agent")
