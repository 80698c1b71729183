"""Small made-up logs that are easy to misread. Each gives the right result, or advice that leads to it.

Most hold the same 144 interactions as plain_log.csv.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxrec.core.errors import UserError
from jaxrec.data import DataSettings, load_dataset

INPUTS = Path(__file__).parent / "inputs"
RIGHT_ORDER = [109, 105, 102, 101, 110, 103, 108, 112, 106, 107, 111, 104]  # of user 1


def load(name, columns="", items=None, **settings):
    """Takes `columns` as the command line does."""
    named = dict(pair.split("=") for pair in columns.split(",") if pair)
    return load_dataset(INPUTS / name, DataSettings.build(settings, "data"), columns=named, items=items)


def refusal(*arguments, **options):
    with pytest.raises(UserError) as error:
        load(*arguments, **options)
    assert "\n" not in str(error.value)
    return str(error.value)


def advised_columns(message):
    return re.search(r"--columns ([\w=+,.]*\w)", message)[1]


def counts(data):
    return len(data.user_ids), len(data.item_ids), data.interactions, data.labels[..., 0].sum()


def items_of_user_1(data):
    return data.item_ids[data.slate[data.user_ids[data.user] == "1"]].ravel().astype(int).tolist()


def assert_is_plain(data):
    assert counts(data) == (12, 14, 144, 34)
    assert items_of_user_1(data) == RIGHT_ORDER
    np.testing.assert_equal(data.labels, load("plain_log.csv").labels)


@pytest.mark.parametrize(
    "name", ["plain_log.csv", "partitioned_by_click", "daily_files", "true_false_letters.csv"]
)
def test_read_without_a_question(name):
    assert_is_plain(load(name))


def test_the_notes_say_how_each_column_was_understood():
    times = pd.read_csv(INPUTS / "plain_log.csv").timestamp
    first, last = (
        f"{t} ({pd.Timestamp(t, unit='s').isoformat()} as Unix s)" for t in (times.min(), times.max())
    )
    assert load("plain_log.csv").notes == (
        "User: 'user'. Item: 'item'.",
        f"Time: 'timestamp', from {first} to {last}.",
        "Label 'click': 1, true or yes counts as 'click', in 34 of 144 rows.",
    )


def test_date_and_numeric_time():
    message = refusal("date_and_numeric_time.csv")
    assert_is_plain(load("date_and_numeric_time.csv", advised_columns(message)))


def test_two_digit_year_first():
    assert "data.date_order to day-first or year-first" in refusal("two_digit_year_first.csv")
    assert_is_plain(load("two_digit_year_first.csv", date_order="year-first"))


def test_shop_events():
    events = "'view' (110), 'addtocart' (21), 'transaction' (13)"
    question = refusal("shop_events.csv")
    assert events in question and "data.click_values" in question
    columns = advised_columns(question)
    misspelt = refusal("shop_events.csv", columns, click_values=["add_to_cart", "transaction"])
    assert "no row has 'add_to_cart'" in misspelt and events in misspelt
    assert_is_plain(load("shop_events.csv", columns, click_values=["addtocart", "transaction"]))


def test_clicks_all_filtered():
    message = refusal("clicks_all_filtered.csv")
    assert "No click is left after filtering" in message
    least = int(re.search(r"min_interactions=(\d+) keeps", message)[1])
    assert load("clicks_all_filtered.csv", min_interactions=least, slate_size=1).labels.sum() == 2


def test_null_users():
    note = load("null_users.csv").notes[3]
    assert "120 of 264 rows have the user 'NULL'" in note and 'data.missing_ids=["NULL"]' in note
    data = load("null_users.csv", missing_ids=["NULL"])
    assert counts(data) == (12, 14, 144, 34) and data.dropped == {"no user id": 120}


def test_click_counts():
    assert_is_plain(load("click_counts.csv", advised_columns(refusal("click_counts.csv"))))


def test_ten_point_feedback():
    columns = advised_columns(refusal("ten_point_feedback.csv"))
    assert "Set data.rating_threshold" in refusal("ten_point_feedback.csv", columns)
    assert counts(load("ten_point_feedback.csv", columns, rating_threshold=8)) == (12, 14, 144, 84)


def test_headerless_play_counts():
    message = refusal("headerless_play_counts.tsv")
    assert "not clear what column3" in message
    rows = pd.read_csv(INPUTS / "headerless_play_counts.tsv", sep="\t", names=["user", "item", "plays"])
    for columns in (advised_columns(message), "time=none"):
        data = load("headerless_play_counts.tsv", columns)
        assert counts(data) == (12, 14, 144, 144)
        assert data.item_ids[data.clicked[:12]].astype(int).tolist() == rows.item[rows.user == 1].tolist()


def test_impression_lists():
    message = refusal("impression_lists.tsv", "user=column2,item=column5,time=column3,label=none")
    assert "column 'column5' holds lists" in message and "min_interactions" not in message


def test_nested_item():
    assert "'properties.sku'" in refusal("nested_item.jsonl", "label=none")
    columns = advised_columns(refusal("nested_item.jsonl", "item=properties", min_interactions=1))
    assert columns == "item=properties.sku"
    assert counts(load("nested_item.jsonl", columns)) == (12, 14, 144, 144)


def test_behaviours_without_time():
    data = load("behaviours_without_time.csv")
    assert data.labels.sum(axis=(0, 1)).tolist() == [34, 13] and "not used" not in str(data.notes)


def test_time_without_year():
    message = refusal("time_without_year.csv")
    assert "'Apr 23 01:07:18' in column 'timestamp' has no year" in message
    assert counts(load("time_without_year.csv", advised_columns(message))) == (12, 14, 144, 34)


def test_items_two_ids():
    notes = str(load("plain_log.csv", items=INPUTS / "items_two_ids.csv").notes)
    assert "ids from 'book_id'" in notes and "not in the item table" not in notes


def test_items_odd_id():
    message = refusal("plain_log.csv", items=INPUTS / "items_odd_id.csv")
    assert "no column of item ids" in message and "'show_key', 'name', 'type'" in message
    renamed = pd.read_csv(INPUTS / "items_odd_id.csv").rename(columns={"show_key": "item_id"})
    assert "to item_id" in message and load("plain_log.csv", items=renamed).titles[0] == "Show 0"


def test_headerless_session_clicks():
    message = refusal("headerless_session_clicks.csv")
    assert "read as --columns user=column1,item=column3,time=column2,label=column4" in message
    assert "give label=none" in message
    for columns in ("label=none", "user=column1,time=column2,item=column3,label=none"):
        assert counts(load("headerless_session_clicks.csv", columns)) == (12, 14, 144, 144)


@pytest.mark.parametrize("columns", ["", "user=column1,item=column2,label=none,time=none"])
def test_one_user_a_line(columns):
    assert "one row for each interaction" in refusal("one_user_a_line.txt", columns)
