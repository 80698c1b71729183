import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrec.core.errors import UserError
from jaxrec.data import DataSettings, load_dataset

ROWS = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 11), st.integers(0, 3), st.booleans()),
    min_size=30,
    max_size=90,
)


def reference(rows, least, size):
    """The filter and the cut in plain Python: the rows kept, and (user, slate, history, held out)."""
    rows = list(dict.fromkeys(rows))
    while True:
        users, items = Counter(row[0] for row in rows), Counter(row[1] for row in rows)
        kept = [row for row in rows if users[row[0]] >= least and items[row[1]] >= least]
        if kept == rows:
            break
        rows = kept
    slates = []
    for user in sorted(users):
        own = [(item, click) for who, item, _, click in sorted(rows, key=lambda row: row[2]) if who == user]
        count = len(own) // size
        for turn in range(count):
            history = [item for item, click in own[: turn * size] if click]
            held_out = (turn + 1) * size > len(own) - len(own) // 5 or 0 < turn == count - 1
            slates.append((user, own[turn * size :][:size], history, held_out))
    return len(rows), slates


@given(ROWS, st.integers(1, 5), st.integers(1, 3))
def test_filter_and_cut_match_a_plain_reference(rows, least, size):
    rows = [*rows, (0, 0, 0, True), *((user, item, 9, False) for user in range(5) for item in range(6))]
    frame = pd.DataFrame(rows, columns=["user", "item", "time", "click"])
    data = load_dataset(frame, DataSettings(min_interactions=least, slate_size=size))
    items = data.item_ids.astype(int)
    slates = [
        (
            int(data.user_ids[data.user[row]]),
            list(zip(items[data.slate[row]], data.labels[row, :, 0], strict=True)),
            list(items[data.clicked[data.history_start[row] : data.history_end[row]]]),
            data.held_out[row],
        )
        for row in range(len(data.user))
    ]
    assert (data.interactions, slates) == reference(rows, least, size)
    assert data.interactions + sum(data.dropped.values()) == len(rows)


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 9))), st.integers(1, 3))
def test_negatives_are_never_items_that_the_user_has(pairs, count):
    pairs |= {(6, 0), (6, 1), (7, 10)}
    settings = DataSettings(min_interactions=1, slate_size=1, negatives=count)
    data = load_dataset(pd.DataFrame(sorted(pairs), columns=["user", "item"]), settings)
    shown = np.c_[data.user_ids[data.user], data.item_ids[data.slate[:, 0]]].astype(int)
    assert [tuple(pair) in pairs for pair in shown] == list(data.labels[:, 0, 0])
    assert data.labels.sum() == data.interactions == len(pairs)
    assert len(shown) == (1 + count) * len(pairs)
    assert "sampled" in str(data.notes) and "no time column" in str(data.notes)


def test_negatives_follow_the_seed_and_have_no_fixed_place(log):
    positives = log[log.rating >= 3].drop(columns="rating")
    one, again, other = (load_dataset(positives, DataSettings(min_interactions=2, seed=s)) for s in (0, 0, 1))
    assert (one.slate == again.slate).all() and (one.slate != other.slate).any()
    assert 0.25 < one.labels[:, 0, 0].mean() < 0.75


def test_every_dropped_row_has_a_reason(log):
    extra = [(None, "i0", 4, 1), ("000", " ", 4, 1), ("000", "i0", None, 1), ("000", "i0", 4, None)]
    extra += [("rare", "i0", 4, 1), ("000", "rare", 4, 1), tuple(log.iloc[0])]
    data = load_dataset(pd.DataFrame([*log.itertuples(index=False), *extra], columns=log.columns))
    reasons = ["no user id", "no item id", "no label", "no time", "exact duplicate"]
    reasons += ["user with fewer than 10 rows", "item with fewer than 10 rows"]
    assert (data.interactions, data.dropped) == (240, dict.fromkeys(reasons, 1))


def test_an_empty_result_names_the_settings_that_work(log):
    with pytest.raises(UserError, match=r"Nothing is left.*data\.min_interactions=12 is the highest"):
        load_dataset(log, DataSettings(min_interactions=50))
    with pytest.raises(UserError, match=r"data\.slate_size=10"):
        load_dataset(log, DataSettings(slate_size=11))


def test_labels_may_be_ratings_or_several_behaviours(log):
    assert (
        load_dataset(log, DataSettings(slate_size=5, rating_threshold=3)).labels.sum()
        == (log.rating >= 3).sum()
    )
    log = log.assign(seen=log.rating > 2, is_like=log.rating > 4).drop(columns="rating")
    data = load_dataset(log, DataSettings(slate_size=5), columns={"label": "seen+is_like"})
    assert data.behaviours == ("seen", "like")
    assert list(data.labels.sum(axis=(0, 1))) == [log.seen.sum(), log.is_like.sum()]
    assert load_dataset(log.rename(columns={"seen": "Clicked"})).behaviours == ("click", "like")


def test_feature_tables_give_titles_and_few_columns(log):
    items = pd.DataFrame(
        {
            "Item ID": [f"i{item}" for item in range(19)],
            "Title": [f"Film {item}" for item in range(19)],
            "genres": [["A|B", "B", "C"][item % 3] for item in range(19)],
            "blurb": [f"text {item}" for item in range(19)],
        }
    )
    users = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 100)), index=log.user_id.unique())
    data = load_dataset(log, items=items[::-1], users=users.rename_axis("user"))
    assert list(data.titles[[0, 10, 19]]) == ["Film 0", "Film 10", ""]
    assert data.item_features[[0, 1, 2, 19]].tolist() == [[1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert data.user_features.shape == (12, 64) and abs(data.user_features.std() - 1) < 0.1
    assert "1 of 20 items" in str(data.notes)
    with pytest.raises(UserError, match="none of the log's item ids"):
        load_dataset(log, items=items.assign(**{"Item ID": range(19)}))
    with pytest.raises(UserError, match="repeats"):
        load_dataset(log, items=pd.concat([items, items.assign(Title="Other")]))


@pytest.mark.parametrize("spelling", ["${:,.2f}", "{:.2f} USD", "£{:.2f}", "{:,.2f}", "{:.2f}%", "european"])
def test_prices_are_numbers(spelling, log):
    items = pd.DataFrame({"item": log.item_id.unique(), "price": 12.25 + 99.5 * np.arange(20)})
    if spelling == "european":
        written = items.price.map("{:,.2f} €".format).str.translate(str.maketrans(",.", ".,"))
    else:
        written = items.price.map(spelling.format)
    data = load_dataset(log, items=items.assign(price=written))
    np.testing.assert_equal(data.item_features, load_dataset(log, items=items).item_features)
    assert data.item_features.shape == (20, 1) and "numbers from 'price'" in str(data.notes)


def test_kuairands_anonymous_features_are_categories(log):
    items = pd.DataFrame({"item": [f"i{item}" for item in range(20)], "onehot_feat3": np.arange(20) // 2 * 7})
    np.testing.assert_equal(load_dataset(log, items=items).item_features, np.eye(10).repeat(2, axis=0))


def test_two_id_columns_that_both_match_are_refused(log):
    items = pd.DataFrame({"book_id": log.item_id.unique(), "isbn": log.item_id.unique()[::-1]})
    with pytest.raises(UserError, match="each of 'book_id', 'isbn'"):
        load_dataset(log, items=items)


def test_clicks_must_reach_a_slate(log):
    last = log.assign(rating=np.where(log.timestamp == log.timestamp.max(), 5, 1))
    with pytest.raises(UserError, match=r"No click is left.*data\.slate_size=1 "):
        load_dataset(last)
    assert load_dataset(last, DataSettings(slate_size=1)).labels.sum() == 1


def test_demo_tastes_differ():
    data = load_dataset("demo")
    click = data.labels[..., 0].ravel()
    genre = data.item_features[:, data.item_features.min(axis=0) == 0].argmax(axis=1)[data.slate].ravel()
    rates = pd.Series(click).groupby([data.user.repeat(6), genre]).mean().unstack()
    assert (len(data.user_ids), len(set(data.titles))) == (1000, 400)
    assert rates.max(axis=1).mean() > 0.85 and rates.mean(axis=0).max() < 0.5


def test_demo_needs_neither_duckdb_nor_pooch():
    code = "import sys; sys.modules.update(duckdb=None, pooch=None)\n"
    code += "import jaxrec.data; jaxrec.data.load_dataset('demo')"
    subprocess.run([sys.executable, "-c", code], check=True)
