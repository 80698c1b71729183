import json
import subprocess
import sys

import gymnasium
import numpy as np
import pandas as pd
import pytest

import jaxrec
from jaxrec.data.demo import demo_tables
from jaxrec.gym import GymEnv


@pytest.fixture(scope="module")
def policy(train):
    return train(iterations=3000).policy()


def test_a_batch_equals_its_single_requests(policy):
    histories, users = [["3", "7"], [], [str(n) for n in range(1, 90)]] * 400, ["5", None, None] * 400
    batch = policy.recommend(histories, users, k=5)
    assert len(batch) == 1200 * 5
    for row in (0, 1, 2, 1199):
        single = policy.recommend(histories[row], users[row], k=5)
        pd.testing.assert_frame_equal(
            batch[batch["row"] == row].drop(columns="row").reset_index(drop=True), single, atol=1e-4
        )


def test_a_strangers_history_decides_the_slate(policy):
    items = demo_tables(0)[2].astype({"item": str}).set_index("item")
    genres = items["genre"].unique()
    slates = policy.recommend([items.index[items["genre"] == genre][:12] for genre in genres])
    assert (items.loc[slates["item"], "genre"].to_numpy() == genres[slates["row"]]).mean() > 0.7
    assert slates["title"].tolist() == items.loc[slates["item"], "title"].tolist()


def test_seen_items_are_left_out_however_long_the_history(policy):
    everything = policy.names.items
    assert sorted(policy.recommend(everything[2:])["item"]) == sorted(everything[:2])
    assert len(policy.recommend(everything, exclude_seen=False, k=10**6)) == len(everything)


def test_unknown_ids_get_a_notice_and_a_slate(policy):
    with (
        pytest.warns(UserWarning, match="unknown items: 007"),
        pytest.warns(UserWarning, match="Unknown users"),
    ):
        slate = policy.recommend([7, "007"], user="nobody")
    pd.testing.assert_frame_equal(slate, policy.recommend(["7"]))


@pytest.mark.filterwarnings("error")
def test_ids_that_pandas_made_floats_are_still_known(policy):
    floats = policy.recommend([pd.Series([12.0, 7.0])] * 2, pd.Series([5, None]))
    pd.testing.assert_frame_equal(floats, policy.recommend([["12", "7"]] * 2, ["5", None]))


@pytest.mark.parametrize(
    "options",
    [
        {"k": 0},
        {"history": [["1"], ["2"]], "user": ["1"]},
        *({"history": x} for x in ("1,2", 12, [[12], 7], {5: [12]}, pd.DataFrame({"item": [12]}))),
    ],
)
def test_bad_requests(policy, options):
    with pytest.raises(jaxrec.UserError):
        policy.recommend(**options)


WITHOUT_JAXREC = """
import json, pathlib, sys
sys.modules.update(jaxrec=None, flax=None, optax=None)
import jax, numpy as np
ids = json.loads(pathlib.Path("ids.json").read_text())
policy = jax.export.deserialize(bytearray(pathlib.Path("policy.jaxexport").read_bytes()))
history = np.full((2, ids["history"]), -1, np.int32)
history[:, -2:] = [ids["items"].index(item) for item in ("3", "7")]
items, _ = policy.call(np.array([ids["users"].index("5"), -1], np.int32), history, history)
print(json.dumps([ids["items"][item] for item in items.ravel()]))
"""


def test_an_export_gives_the_same_slates_without_jaxrec(policy, tmp_path):
    policy.export(tmp_path / "export")
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_JAXREC], cwd=tmp_path / "export")
    assert json.loads(printed) == policy.recommend([["3", "7"]] * 2, ["5", None])["item"].tolist()


def test_gymnasium_sees_whole_sessions():
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(GymEnv(jaxrec.environment(), 16))
    first, _ = env.reset(seed=0)
    np.testing.assert_array_equal(first, env.reset(seed=0)[0])
    env.action_space.seed(0)
    spent = []
    for _ in range(30):
        observation, _, left, _, info = env.step(env.action_space.sample())
        assert observation in env.observation_space
        if left.any():
            spent += list(7 * info["episode"]["l"][left] - 6 * info["episode"]["r"][left])
            assert not np.array_equal(info["final_obs"][left], observation[left])
    assert len(spent) > 50 and min(spent) > 19
    with pytest.raises(jaxrec.UserError, match="finite"):
        env.step(env.action_space.sample() * np.nan)


def test_simulated_logs_follow_their_policy_and_can_be_fitted(trained, tmp_path):
    rates = {
        policy: jaxrec.simulate("demo", 300, policy=policy, settings={"env.repeats": True})["click"].mean()
        for policy in ("random", "oracle")
    }
    assert rates["random"] < 0.5 < 0.9 < rates["oracle"]
    mine = jaxrec.simulate("demo", 1500, policy=trained.path)
    assert mine["session"].nunique() == 1500
    assert mine["click"].mean() == pytest.approx(
        trained.results.sort_values("reward")["ctr"].iloc[-1], abs=0.08
    )

    jaxrec.simulate("demo", 600, tmp_path / "log.parquet")
    assert jaxrec.fit(tmp_path / "log.parquet", settings={"model.epochs": 0}).report["items"] == 400


def test_runs_and_simulators_display_as_text(trained, demo):
    named = jaxrec.Simulator(**vars(demo) | {"name": "<script>"})
    assert "&lt;script&gt;" in named._repr_html_() and "<table" in trained._repr_html_()
    assert "2 finished" in repr(trained)
