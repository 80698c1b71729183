import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from jaxrec.core.errors import UserError
from jaxrec.envs.recogym import final_views, generate_log, impressions, read_log, write_log
from jaxrec.evaluation.offpolicy import ratio_by_user


def statistics(log):
    """Means with standard errors over users, under the names of the reference file."""
    user, organic = log["u"].to_numpy(), (log["z"] == "organic").to_numpy()
    item = log["v"].to_numpy(float, na_value=np.nan)
    first = np.diff(user, prepend=-1) != 0
    follows_view = np.roll(organic, 1) & ~first
    novel = organic & ~log.duplicated(["u", "v"]).to_numpy()
    ratios = {
        "rows_per_user": (np.ones(len(user)), first),
        "bandit_rows_per_user": (~organic, first),
        "organic_share": (organic, None),
        "organic_session_length": (organic, organic & ~follows_view),
        "time_step": (np.diff(log["t"], prepend=0) * ~first, ~first),
        "adjacent_organic_same_item": ((item == np.roll(item, 1)) & ~first, organic & follows_view),
        "distinct_items_viewed_per_user": (novel, first),
        "realised_ctr_with_terminal_rows": (log["c"].fillna(0), ~organic),
    }
    return {name: ratio_by_user(user, *parts) for name, parts in ratios.items()}


def with_settings(env, **changes):
    return env.replace(settings=env.settings.replace(**changes))


@pytest.mark.parametrize("name", ["table2", "default"])
def test_statistics_match_recogym(logs, reference, name):
    real = json.loads((reference / "stats.json").read_text())[name]
    real = real["uniform_log"] | real["policies"]["uniform"]
    for key, ours in statistics(logs[name]).items():
        assert abs(ours.value - real[key]["mean"]) <= 4 * np.hypot(ours.error, real[key]["se"]), key


@pytest.mark.parametrize(("show", "browse", "leave"), [(0.5, 0.3, 0.1), (0.02, 0.0, 0.02)])
def test_other_chains_match_closed_forms(worlds, show, browse, leave):
    env = with_settings(
        worlds["default"],
        prob_organic_to_bandit=show,
        prob_bandit_to_organic=browse,
        prob_leave_organic=leave,
    )
    log = pd.concat(generate_log(env, 3000))
    seen = statistics(log)
    rows, visit = seen["rows_per_user"], seen["organic_session_length"]
    assert abs(rows.value - (1 / leave + 1 + log["c"].sum() / 3000)) <= 4 * rows.error
    assert abs(visit.value - 1 / (show + leave)) <= 4 * visit.error


def test_layout(logs):
    log = logs["table2"]
    assert list(log.columns) == ["t", "u", "z", "v", "a", "c", "ps", "ps-a"]
    assert log["u"].is_monotonic_increasing and log["u"].nunique() == 5000
    first, last = log.groupby("u").head(1), log.groupby("u").tail(1)
    assert (first["z"] == "organic").all() and (first["t"] == 0).all()
    assert (last["z"] == "bandit").all() and (last["c"] == 0).all()
    assert (log["z"].shift(-1)[log["c"] == 1] == "organic").all()
    assert log.groupby("u")["t"].diff().min() > -1e-4


def test_a_smaller_log_starts_a_larger_one(worlds, logs):
    small = pd.concat(generate_log(worlds["default"], 7))
    pd.testing.assert_frame_equal(small, logs["default"].query("u < 7"), check_index_type=False)
    assert not small.equals(pd.concat(generate_log(worlds["default"], 7, seed=1)))


def test_more_users_than_16_bits_hold(worlds):
    # Every visit is then a single view: the edge of the valid probabilities.
    env = with_settings(worlds["default"], prob_leave_organic=0.75)
    users = np.concatenate([chunk["u"].unique() for chunk in generate_log(env, 70_000)])
    np.testing.assert_array_equal(users, np.arange(70_000))


def test_a_policy_sees_the_logged_history_and_no_more(worlds):
    def checksum(history):
        return ((history + 1) * np.arange(1, 51)).sum(-1) % 10

    def policy(key, observation, state):
        return checksum(observation.history)[:, None], jnp.ones(len(observation.history))

    shown = impressions(pd.concat(generate_log(worlds["default"], 600, jax.tree_util.Partial(policy))))
    assert (shown.history[:, 0] >= 0).any()
    np.testing.assert_array_equal(shown.action, checksum(shown.history))


def test_reads_a_real_log(reference):
    log = read_log(reference / "log_default_30users.csv")
    shown = impressions(log)
    assert (len(log), len(shown.user), shown.click.sum()) == (2672, 2061 - 30, 14)
    assert shown.left.sum() == len(set(shown.user))
    histories, finals = [], []
    for _, rows in log.groupby("u"):
        views = [-1] * 50
        for row in rows.iloc[:-1].itertuples():
            if row.z == "organic":
                views.append(row.v)
            else:
                histories.append(views[-50:])
        finals += [views[-51:]] * (len(views) > 51)
    np.testing.assert_array_equal(shown.history, histories)
    np.testing.assert_array_equal(np.column_stack(final_views(log)), finals)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_round_trip(worlds, reference, tmp_path, suffix):
    chunks, path = list(generate_log(worlds["default"], 600)), tmp_path / f"log.{suffix}"
    log = pd.concat(chunks, ignore_index=True).drop(columns="ps-a")
    assert write_log(chunks, path) == len(log)
    pd.testing.assert_frame_equal(read_log(path), log, check_exact=True)
    if suffix == "csv":
        assert path.read_text().split()[0] == (reference / "log_default_30users.csv").read_text().split()[0]


def test_a_log_reads_the_same_however_it_was_saved(reference, tmp_path):
    clean = reference / "log_default_30users.csv"
    frame = pd.read_csv(clean)
    sheet = frame.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "sheet.csv").write_text(f"My log\r\n\r\n{sheet};;;;;;;;\r\n", "utf-8-sig", newline="")
    frame.to_csv(tmp_path / "packed.csv.gz", index=False)
    # With `with_ps_all`, RecoGym writes arrays that span many lines.
    frame.loc[1, "ps-a"] = str(np.full(1000, 1 / 30_000))
    frame.to_csv(tmp_path / "arrays.csv", index=False)
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(read_log(path), read_log(clean), check_exact=True)


def test_writes_any_frames(tmp_path):
    frame = pd.DataFrame({"item, named": ["plain", 'a, "b"'], "label": [0, 1]})
    write_log([frame[:1], frame[1:]], tmp_path / "log.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "log.csv"), frame)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_called_tilde_is_not_the_home_folder(reference, tmp_path, monkeypatch, suffix):
    log = read_log(reference / "log_default_30users.csv")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write_log([log], f"./~/[a]*.{suffix}")
    assert [path.name for path in tmp_path.iterdir()] == ["~"]
    pd.testing.assert_frame_equal(read_log(f"./~/[a]*.{suffix}"), log)


def test_a_failed_write_leaves_nothing(tmp_path):
    def chunks():
        yield pd.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_log(chunks(), tmp_path / "log.csv")
    with pytest.raises(UserError, match="must end in"):
        write_log(chunks(), tmp_path / "log.txt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("t,u\n0,0", "no column 'z'"),
        ("t,u,z,v,a,c,ps\n0,ann,organic,1,,,", "'ann' in column 'u'"),
        ("t,u,z,v,a,c,ps\n0,0,banner,1,,,", "neither 'organic'"),
        ("t,u,z,v,a,c,ps\n0,0,organic,,,,", "no item in v"),
        ("t,u,z,v,a,c,ps\n0,0,bandit,,1,2,0.1", "neither 0 nor 1"),
    ],
)
def test_bad_logs(tmp_path, text, message):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_log(tmp_path / "log.csv")
