"""Labels as logs really hold them: each is read rightly, or refused with the way out."""

import numpy as np
import pytest

from jaxrec import UserError
from jaxrec.data import DataSettings, load_dataset


def test_named_events_are_clicks(log, assert_is_the_log):
    events = log.assign(event=np.select([log.rating == 4, log.rating > 4], ["Click", "buy"], "impression"))
    events, settings = events.drop(columns="rating"), DataSettings(click_values=("click", "BUY"))
    assert_is_the_log(load_dataset(events, settings, columns={"label": "event"}))
    with pytest.raises(UserError, match="'event' holds events"):
        load_dataset(events)
    with pytest.raises(UserError, match="click_values"):
        load_dataset(events, columns={"label": "event"})
    with pytest.raises(UserError, match="needs the column"):
        load_dataset(events[["user_id", "item_id"]], settings)


@pytest.mark.parametrize("marks", [(1, np.nan), ("Y", "N"), ("yes", "")])
def test_misses_may_be_words_or_left_empty(log, assert_is_the_log, marks):
    marked = log.assign(click=np.where(log.rating >= 4, *marks))
    assert_is_the_log(load_dataset(marked.drop(columns="rating")))


@pytest.mark.parametrize("name", ["Rating (1-5)", "user_rating", "Bewertung"])
def test_ratings_under_another_name_are_not_all_taken_for_clicks(log, assert_is_the_log, name):
    renamed = log.rename(columns={"rating": name})
    with pytest.raises(UserError, match="holds ratings"):
        load_dataset(renamed)
    assert_is_the_log(load_dataset(renamed, columns={"label": name}))


def test_another_scale_needs_its_own_threshold(log, assert_is_the_log):
    percent = log.assign(rating=20 * log.rating)
    with pytest.raises(UserError, match="from 20 to 90"):
        load_dataset(percent)
    assert_is_the_log(load_dataset(percent, DataSettings(rating_threshold=80)))


@pytest.mark.parametrize("name", ["rating", "plays", "watch_seconds"])
def test_a_scale_beyond_five_is_settled_by_any_of_three_settings(log, name):
    values = log.index % 10
    log, columns = log.drop(columns="rating").assign(**{name: values}), {"label": name}
    with pytest.raises(UserError, match=r"rating_threshold.*label_rule=threshold.*label_rule=above-zero"):
        load_dataset(log, columns=columns)
    rules = [
        ({"rating_threshold": 8}, 8),
        ({"label_rule": "threshold"}, 4),
        ({"label_rule": "above-zero"}, 1),
    ]
    for settings, lowest in rules:
        data = load_dataset(log, DataSettings(slate_size=5, **settings), columns=columns)
        assert data.labels.sum() == (values >= lowest).sum()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("eventType", ["A", "B"]),
        ("kind", ["page_view", "purchase"]),
        ("behavior_type", [1, 4]),
        ("clickCount", [0, 12]),
        ("purchases", [0, 17]),
        ("vote", [-1, 1]),
    ],
)
def test_a_possible_label_is_asked_about_even_if_the_log_is_sorted_by_it(log, name, values):
    log = log.drop(columns="rating").assign(**{name: np.repeat(values, [220, 20])})
    with pytest.raises(UserError, match=f"may be the label.*--columns label={name}"):
        load_dataset(log)


def test_other_columns_raise_no_question(log):
    positives = log[log.rating > 1].drop(columns="rating")
    more = positives.assign(
        event="purchase", event_id=positives.index, country=positives.user_id.str[-1] + "x"
    )
    data = load_dataset(more, DataSettings(min_interactions=2))
    assert data.interactions == len(positives)
    assert "Columns not used: 'event', 'event_id', 'country'." in data.notes


def test_a_row_of_totals_does_not_change_the_scale(log):
    log.loc[len(log)] = ["Total", "", log.rating.sum(), np.nan]
    data = load_dataset(log)
    assert data.dropped == {"no item id": 1} and "from 1 to 4.5" in str(data.notes)
