"""What the label columns of a log say: for each row, which behaviours happened."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.core.errors import UserError
from jaxrec.data.names import CLICKS, COUNTS, RATINGS, behaviour_name, loose_words, plain
from jaxrec.data.settings import DataSettings
from jaxrec.data.values import Column

ADVICE = "A label is a number, yes or no, true or false, or an event named in data.click_values."
MOST_STARS = 5  # the scale that the default threshold is meant for


class Labels(NamedTuple):
    behaviours: tuple[str, ...]  # B names; the first is the click
    happened: np.ndarray  # [L, B] bool
    missing: np.ndarray  # [L] bool: the row does not say whether it is a click
    notes: tuple[str, ...]
    rated: bool = False  # the click is read from a rating


class Reading(NamedTuple):
    """One label column."""

    behaviour: str
    happened: np.ndarray  # [L] bool
    missing: np.ndarray  # [L] bool
    rule: str  # which cells count, in words
    rated: bool = False


def read_labels(columns: Iterable[Column], complete: np.ndarray, settings: DataSettings) -> Labels:
    """Reads the label columns, the click first. Without any, every row is a click.

    `complete` [L] marks the rows that have a user and an item. Only they show a column's scale, so that a
    row of totals does not.
    """
    length = len(complete)
    readings: list[Reading] = []
    notes = []
    for column in columns:
        if readings:
            reading = _numbers(column, complete, settings, is_click=False)
            if reading.behaviour in [earlier.behaviour for earlier in readings]:
                reading = reading._replace(behaviour=behaviour_name(column.name))
        else:
            reading = _clicks(column, complete, settings)
        readings.append(reading)
        notes.append(
            f"Label {column.name!r}: {reading.rule} counts as {reading.behaviour!r}, "
            f"in {reading.happened.sum():,} of {length:,} rows."
        )
    if not readings:
        note = "Label: none, so every row is a click."
        return Labels(("click",), np.ones((length, 1), bool), np.zeros(length, bool), (note,))
    behaviours, happened, missing, _, rated = zip(*readings, strict=True)
    return Labels(behaviours, np.column_stack(happened), missing[0], tuple(notes), rated[0])


def _clicks(column: Column, complete: np.ndarray, settings: DataSettings) -> Reading:
    if settings.click_values:
        return _events(column, settings.click_values)
    reading = _numbers(column, complete, settings, is_click=True)
    if not reading.happened.any():
        raise UserError(
            f"{column.table} has no clicks in column {column.name!r}, where {reading.rule} would be one. "
            "Name another column with --columns label=NAME, or give label=none if all rows are clicks."
        )
    return reading


def _events(column: Column, clicks: tuple[str, ...]) -> Reading:
    events = pc.utf8_lower(column.text())
    wanted = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(clicks)))
    for click, occurs in zip(clicks, pc.is_in(wanted, events.unique()).to_pylist(), strict=True):
        if not occurs:
            raise UserError(
                f"{column.table}: no row has {click!r} of data.click_values. "
                f"Column {column.name!r} holds {column.commonest()}."
            )
    rule = f"{' or '.join(map(repr, clicks))} (data.click_values)"
    return Reading("click", pc.is_in(events, wanted).to_numpy(), pc.equal(events, "").to_numpy(), rule)


def _numbers(column: Column, complete: np.ndarray, settings: DataSettings, is_click: bool) -> Reading:
    values, wrong = column.try_numbers()
    if wrong.any():
        problem = "is not a number, or not clearly one."
        column.refuse(wrong, f"{problem} {ADVICE} The column holds {column.commonest()}.")
    missing = np.isnan(values)
    known = values[complete & ~missing]
    usual = plain(column.name) in CLICKS | RATINGS | {"label"}
    name = "click" if usual else behaviour_name(column.name)
    if is_click and (complete & missing).any() and (known == 1).all():
        return Reading(name, ~missing, np.zeros_like(missing), "any cell that is not empty")
    rated = bool(loose_words(column.name) & RATINGS)
    if ((known == 0) | (np.abs(known) == 1)).all():
        return Reading(name, values > 0, missing, "1, true or yes", rated)
    low, high = known.min(), known.max()
    scale = f"on a scale from {low:g} to {high:g}"
    if _rule(column, low, high, settings) == "above-zero":
        return Reading(name, values > 0, missing, f"any count above 0 {scale}", rated)
    threshold = settings.rating_threshold
    stars = low > 0 and high <= 2 * MOST_STARS and not (known % 0.5).any()  # and not a watch time, say
    rule = f"{threshold:g} or more (data.rating_threshold) {scale}"
    return Reading("click", values >= threshold, missing, rule, rated or bool(stars))


def _rule(column: Column, low: float, high: float, settings: DataSettings) -> str:
    """Whether numbers are held against the threshold, or count above zero. Where it is unclear, it asks."""
    named = loose_words(column.name)
    if settings.label_rule != "auto":
        return settings.label_rule
    if plain(column.name) in CLICKS:
        return "above-zero"
    if settings.rating_threshold != DataSettings.rating_threshold:
        return "threshold"
    if named & CLICKS and named <= CLICKS | COUNTS:
        return "above-zero"
    if high <= MOST_STARS and not named & COUNTS and (low > 0 or named & (RATINGS | {"label"})):
        return "threshold"
    raise UserError(
        f"{column.table}: column {column.name!r} runs from {low:g} to {high:g}, so it is not clear what a "
        "click is. Set data.rating_threshold to the lowest value that is one, or data.label_rule=threshold "
        f"to keep {settings.rating_threshold:g}. For counts, set data.label_rule=above-zero."
    )
