"""Which runs share an environment, and which are pooled as one setting."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxrec.reporting.curves import learning_curve
from jaxrec.reporting.study import Study, summary_table
from tests.reporting.made_up import REFERENCES, RunWithPoints, make_run

POLICIES = ["random", "popular", "constant", "oracle"]
pytestmark = pytest.mark.filterwarnings("error")


def shifted(*amounts):
    return {name: REFERENCES[name] + amount for name, amount in zip(POLICIES, amounts, strict=True)}


def other_run(settings=None, references=None):
    return make_run("b", settings={"agent.sigma": 0.5} | (settings or {}), references=references)


def environments(*runs):
    return Study.of(runs).environments


@pytest.mark.parametrize("amounts", [(2e-5, -2e-5, 3e-5, 1e-5), (1e-6, 0, 0, 0.08)])
def test_one_simulator_on_another_machine_is_one_environment(amounts):
    assert environments(make_run(), other_run(references=shifted(*amounts))) == ["demo"]


def test_one_simulator_with_other_sessions_is_one_environment():
    few = make_run(settings={"run.eval_sessions": 128}, references={"gap_se": 0.4})
    many = other_run({"run.eval_sessions": 2048}, shifted(0.3, -0.5, 0.2, 0.6))
    assert environments(few, many) == ["demo"]
    assert summary_table([few, many])["oracle"].tolist() == [14.6, 14.6]


def test_a_run_that_waits_joins_its_environment():
    waiting = other_run(references=dict.fromkeys(REFERENCES, np.nan)).stop(range(3), "waiting")
    assert environments(waiting, make_run()) == ["demo"]


def test_a_setting_that_an_older_run_lacks_does_not_split_an_environment():
    assert environments(make_run(), other_run({"env.newer": 0.0})) == ["demo"]


@pytest.mark.parametrize(("sessions", "amounts"), [(2048, (0.02, 0.05, 0.04, 0.03)), (512, (1, 2, 2, 1))])
def test_two_simulators_with_one_name_stay_apart(sessions, amounts):
    first = make_run("a", settings={"run.eval_sessions": 2048})
    second = other_run({"run.eval_sessions": sessions}, shifted(*amounts))
    assert environments(first, second) == ["demo (as in a)", "demo (as in b)"]


def test_equal_references_do_not_join_different_environments():
    assert environments(make_run(), other_run({"env": "shop"})) == ["demo", "shop"]
    assert environments(make_run(grid={"env.miss": [0, 1]})) == ["demo, env.miss=0", "demo, env.miss=1"]


def test_one_setting_is_pooled_from_two_folders():
    first = make_run("a", settings={"run.first_seed": 0, "run.seeds": 3})
    second = make_run("b", seeds=2, points=21, first_seed=3, settings={"run.first_seed": 3, "run.seeds": 2})
    rewards = [*first.results["reward"], *second.results["reward"]]
    [row] = summary_table([first, second]).to_dict("records")
    assert (row["name"], row["seeds"]) == ("a + b", 5)
    assert [row["mean"], row["sd"]] == pytest.approx([stats.tmean(rewards), stats.tstd(rewards)])
    drawn = learning_curve([first, second]).axes[0].lines[0].get_xydata()
    both = pd.concat([first.curves, second.curves]).groupby("iteration")["reward"].agg(["mean", "size"])
    np.testing.assert_allclose(drawn, both.loc[both["size"] == 5, "mean"].reset_index())


@pytest.mark.parametrize(
    ("key", "swept", "fixed"),
    [
        ("agent.sigma", [0.1, 0.2], 0.1),
        ("env.weights", ["[1.0]", "[2.0]"], [1.0]),
        ("agent.on", [True, False], True),
    ],
)
def test_a_plain_run_is_pooled_with_its_cell_of_a_sweep(key, swept, fixed):
    table = summary_table(
        [make_run("sweep", {key: swept}), make_run("more", first_seed=3, settings={key: fixed})]
    )
    assert table.set_index("name")["seeds"].to_dict() == {"sweep + more": 6, "sweep": 3}


@pytest.mark.parametrize(
    "change",
    [{"agent.sigma": 0.1000001}, {"run.iterations": 9}, {"agent.critic_widths": (8,)}, {"env": "shop"}],
)
def test_other_settings_are_not_pooled(change):
    assert summary_table([make_run("a"), make_run("b", first_seed=3, settings=change)])["seeds"].tolist() == [
        3,
        3,
    ]


def test_a_seed_in_two_folders_counts_once():
    whole = make_run("whole", seeds=4).stop([3], "failed")
    copy = make_run("copy", seeds=4).stop([3], "failed").stop([0], "running")
    pooled, alone = summary_table([copy, whole]), summary_table([whole])
    pd.testing.assert_frame_equal(pooled.drop(columns="name"), alone)


def test_folders_that_disagree_about_a_seed_are_not_pooled():
    before, after = make_run("before"), make_run("after")
    after.results["reward"] += 1
    assert summary_table([before, after])["name"].tolist() == ["after", "before"]


def test_sweeps_over_learners_are_pooled_where_all_settings_are_known_to_agree():
    first, second = (
        make_run(name, {"agent": ["dqn", "hac"]}, first_seed=n) for name, n in [("a", 0), ("b", 3)]
    )
    assert summary_table([first, second])["seeds"].tolist() == [3] * 4
    first = RunWithPoints.of(first, {"hac": {"agent.guidance": 0.1}})
    second = RunWithPoints.of(second, {"hac": {"agent.guidance": 0.2}})
    table = summary_table([first, second])
    assert sorted(zip(table["agent"], table["seeds"], strict=True)) == [("dqn", 6), ("hac", 3), ("hac", 3)]


def test_close_values_get_their_own_labels():
    labels = Study.of([make_run(grid={"agent.gamma": [0.99991, 0.99992]})]).results["setting"]
    assert list(labels.unique()) == ["gamma=0.99991", "gamma=0.99992"]


def test_any_dotted_column_describes_a_setting():
    run = make_run()
    run.results = run.results.rename(columns={"agent.td": "agent.memory"}).drop(columns="popular")
    assert list(summary_table([run]).columns[:3]) == ["agent", "agent.memory", "iteration"]
