"""A log as numbered users and items, times and labels: one entry for each row of its table."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxrec.core.errors import UserError
from jaxrec.data.columns import CLICKS, RATINGS, behaviour_name, find_roles, plain
from jaxrec.data.settings import DataSettings
from jaxrec.data.table import Table
from jaxrec.data.values import Column, encode

LABEL_ADVICE = "A label is a number, yes or no, true or false, or an event named in data.click_values."


@dataclass(frozen=True)
class Log:
    user_ids: pa.Array  # [U] text
    item_ids: pa.Array  # [N] text
    behaviours: tuple[str, ...]  # B names

    user: np.ndarray  # [L] int32
    item: np.ndarray  # [L] int32
    time: np.ndarray  # [L] float64
    labels: np.ndarray  # [L, B] bool

    dropped: dict[str, int]
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions."""
        return replace(
            self, user=self.user[rows], item=self.item[rows], time=self.time[rows], labels=self.labels[rows]
        )

    def drop(self, unwanted: np.ndarray, reason: str) -> Self:
        """The log without the rows marked in `unwanted` [L], which are put down to `reason`."""
        if not (count := int(unwanted.sum())):
            return self
        return replace(self.take(np.flatnonzero(~unwanted)), dropped=self.dropped | {reason: count})

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))


def read_log(parts: Sequence[Table], columns: Mapping[str, str], settings: DataSettings) -> Log:
    """Reads the parts of a log one after the other, and drops the rows that lack something."""
    table = parts[0]
    for part in parts:
        if part.header != table.header:
            raise UserError(f"{part.name} does not have the same columns as {table.name}.")
    if not any(len(part.sample) for part in parts):
        raise UserError(f"{table.name} has no rows.")
    name = table.name if len(parts) == 1 else f"{table.name} and the parts after it"
    roles = find_roles(table, columns)
    if settings.click_values and not roles.labels:
        raise UserError("data.click_values needs the column of events. Name it with --columns label=NAME.")
    notes = list(roles.notes)
    wanted = [roles.user, roles.item, *roles.time, *roles.labels]
    cells = dict(zip(wanted, pa.concat_tables(part.read(wanted) for part in parts).columns, strict=True))
    length = len(cells[roles.user])

    def pop(at: int) -> Column:
        """Each column's text is let go as soon as it is converted, since it is most of the memory."""
        pa.default_memory_pool().release_unused()
        return Column(name, table.header[at], cells.pop(at))

    if roles.time:
        time = _joined([pop(at) for at in roles.time]).times(settings.date_order)
    else:
        time = np.arange(length, dtype=np.float64)
        notes.append("The log has no time column, so its rows are taken to be in time order.")

    behaviours = []
    labels = np.ones((length, len(roles.labels) or 1), bool)
    unlabelled = np.zeros(length, bool)
    for position, at in enumerate(roles.labels):
        if position == 0 and settings.click_values:
            events = pc.utf8_lower(pop(at).text())
            clicked = pc.is_in(events, pa.array([value.lower() for value in settings.click_values]))
            values = pc.if_else(pc.equal(events, ""), None, clicked).cast(pa.float64()).to_numpy()
            behaviour, labels[:, 0], note = "click", values > 0, ""
        else:
            values = pop(at).numbers(LABEL_ADVICE)
            behaviour, labels[:, position], note = _label(table.header[at], values, settings.rating_threshold)
        behaviours.append(behaviour if behaviour not in behaviours else behaviour_name(table.header[at]))
        notes += [note] if note else []
        if position == 0:
            unlabelled = np.isnan(values)
            if unlabelled.any() and (values[~unlabelled] == 1).all() and not settings.click_values:
                unlabelled[:] = False
                notes.append(f"Column {table.header[at]!r} marks only clicks, so an empty cell is a miss.")
            if not labels[:, 0].any():
                raise UserError(f"{name} has no clicks in column {table.header[at]!r}. {note}".strip())

    with ThreadPoolExecutor() as pool:  # numbering ids waits on memory, so two at once take little longer
        users, items = pool.map(encode, [pop(roles.user).ids(), pop(roles.item).ids()])
    (user, user_ids), (item, item_ids) = users, items
    pa.default_memory_pool().release_unused()
    log = Log(user_ids, item_ids, tuple(behaviours) or ("click",), user, item, time, labels, {}, tuple(notes))
    log = log.drop(unlabelled, "no label")
    log = log.drop(log.user == pc.index(user_ids, "").as_py(), "no user id")
    log = log.drop(log.item == pc.index(item_ids, "").as_py(), "no item id")
    log = log.drop(np.isnan(log.time), "no time")
    if not len(log):
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in log.dropped.items())
        raise UserError(f"{name} has no complete rows: {reasons}.")
    return log


def _joined(columns: list[Column]) -> Column:
    """A date and a time of day as one column."""
    if len(columns) == 1:
        return columns[0]
    cells = pc.binary_join_element_wise(*(column.text() for column in columns), " ")
    return Column(columns[0].table, "+".join(column.name for column in columns), cells)


def _label(column: str, values: np.ndarray, threshold: float) -> tuple[str, np.ndarray, str]:
    """A behaviour's name, [L] whether it happened, and a note if the values are not simply 0 and 1."""
    name = "click" if plain(column) in f"{CLICKS} {RATINGS} label".split() else behaviour_name(column)
    if ((np.abs(values) == 1) | (values == 0) | np.isnan(values)).all():
        return name, values > 0, ""
    if plain(column) in CLICKS.split():
        return name, values > 0, "The clicks are counts; any above 0 is one click."
    note = (
        f"Ratings run from {np.nanmin(values):g} to {np.nanmax(values):g}; "
        f"{threshold:g} or more is a click (data.rating_threshold)."
    )
    if (
        np.nanmin(values) >= threshold
        and np.nanmax(values) > 5
        and threshold == DataSettings.rating_threshold
    ):
        raise UserError(f"Every rating in column {column!r} would be a click. {note} Set it for this scale.")
    return "click", values >= threshold, note
