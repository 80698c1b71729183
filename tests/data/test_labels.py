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
