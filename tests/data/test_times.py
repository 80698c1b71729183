"""However times are written, rows come out in their true order, or the way to that is asked for."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxrec.core.errors import UserError
from jaxrec.data import DataSettings, load_dataset

ORDERS = {"day-first": "%d-%m-%y", "month-first": "%m-%d-%y", "year-first": "%y-%m-%d"}


@pytest.fixture
def moments(log):
    """The log's times, two to a day, in the same order."""
    halves = (log.timestamp - log.timestamp.min()) // 86_400
    return pd.Timestamp("2023-10-01 09:05:07") + pd.to_timedelta(12 * halves, unit="h")


@pytest.mark.parametrize(
    "pattern",
    ["%d/%m/%y %H:%M", "%d.%m.%y %H:%M", "%m/%d/%Y %I:%M %p", "%a %b %d %H:%M:%S %Y", "%d-%b-%y %H:%M"],
)
def test_dates_that_show_their_order(pattern, log, moments, assert_is_the_log):
    data = load_dataset(log.assign(timestamp=moments.dt.strftime(pattern)))
    assert_is_the_log(data)
    assert "from 2023-10-01T09:05" in str(data.notes)


@pytest.mark.parametrize("pattern", ["%d%m%Y", "%m%d%Y", "%Y%m%d"])
def test_dates_without_separators(pattern, log, assert_is_the_log):
    days = pd.to_datetime(log.timestamp, unit="s").dt.strftime(pattern).astype(int)
    assert_is_the_log(load_dataset(log.assign(timestamp=days)))


@pytest.mark.parametrize(("day", "clock"), [("date", "time"), ("event_date", "timestamp"), ("date", "hour")])
def test_a_date_and_a_time_of_day_in_digits(day, clock, log, moments, assert_is_the_log):
    digits = moments.dt.strftime("%H" if clock == "hour" else "%H%M%S").astype(int)  # without leading zeros
    log = log.drop(columns="timestamp").assign(**{day: moments.dt.strftime("%F"), clock: digits})
    with pytest.raises(UserError, match=rf"--columns time={day}\+{clock} "):
        load_dataset(log)
    assert_is_the_log(load_dataset(log, columns={"time": f"{day}+{clock}"}))


@pytest.mark.parametrize("pattern", ["%b %d", "%d %B %H:%M", "%a %b %d %H:%M:%S +0000", "%m/%d %H:%M"])
def test_dates_without_a_year(pattern, log, moments):
    with pytest.raises(UserError, match="has no year"):
        load_dataset(log.assign(timestamp=moments.dt.strftime(pattern)))


@given(st.sampled_from(list(ORDERS)), st.sampled_from("-/."), st.integers(0, 9000), st.integers(1, 30))
def test_short_dates_are_never_put_in_a_wrong_order(order, mark, start, step):
    days = pd.Timestamp("2000-01-01") + pd.to_timedelta(start + step * np.arange(40), unit="D")
    log = pd.DataFrame({"user": 1, "item": range(40), "click": np.arange(40) % 2})
    log = log.assign(time=days.strftime(ORDERS[order].replace("-", mark)))[::-1]
    settings = DataSettings(min_interactions=1, slate_size=1)
    try:
        data = load_dataset(log, settings)
    except UserError as error:
        assert order in str(error)
        data = load_dataset(log, settings.replace(date_order=order))
    assert data.slate.ravel().tolist() == list(range(40))
