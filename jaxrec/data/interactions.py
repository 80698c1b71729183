"""A log as numbered users and items, times and labels: one entry for each row of its table."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from jaxrec.core.errors import UserError
from jaxrec.data.columns import Roles
from jaxrec.data.ids import read_ids
from jaxrec.data.labels import read_labels
from jaxrec.data.names import listed
from jaxrec.data.settings import DataSettings
from jaxrec.data.table import Table
from jaxrec.data.times import read_times
from jaxrec.data.values import Column


@dataclass(frozen=True)
class Interactions:
    user_ids: pa.Array  # [U] text
    item_ids: pa.Array  # [N] text
    behaviours: tuple[str, ...]  # B names

    user: np.ndarray  # [L] int32
    item: np.ndarray  # [L] int32
    time: np.ndarray  # [L] float64
    labels: np.ndarray  # [L, B] bool

    dropped: dict[str, int]
    notes: tuple[str, ...]
    rated: bool = False  # the click is read from a rating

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


def read_interactions(table: Table, roles: Roles, settings: DataSettings) -> Interactions:
    """Reads a log and drops the rows that lack something. Its notes say how each column was understood."""
    if settings.click_values and not roles.labels:
        raise UserError("data.click_values needs the column of events. Name it with --columns label=NAME.")
    header, wanted = table.header, [roles.user, roles.item, *roles.time, *roles.labels]
    cells = dict(zip(wanted, table.read(wanted).columns, strict=True))
    length = len(cells[roles.user])

    def pop(at: int) -> Column:
        """Hands a column over for good, so that its text, which is most of the memory, can be freed."""
        pa.default_memory_pool().release_unused()
        return Column(table.name, header[at], cells.pop(at))

    time, about_time = _times([pop(at) for at in roles.time], length, settings)
    with ThreadPoolExecutor() as pool:  # numbering ids waits on memory, so two at once take little longer
        users, items = pool.map(
            lambda at, role: read_ids(pop(at), role, settings.missing_ids),
            [roles.user, roles.item],
            ["user", "item"],
        )
    complete = ~(users.missing[users.codes] | items.missing[items.codes])
    labels = read_labels(map(pop, roles.labels), complete, settings)
    pa.default_memory_pool().release_unused()

    notes = [roles.guess, f"User: {header[roles.user]!r}. Item: {header[roles.item]!r}.", about_time]
    notes += labels.notes
    if roles.unused:
        notes.append(f"Columns not used: {listed([header[at] for at in roles.unused])}.")
    log = Interactions(
        users.ids,
        items.ids,
        labels.behaviours,
        users.codes,
        items.codes,
        time,
        labels.happened,
        dropped={},
        notes=(*filter(None, notes), *users.notes, *items.notes),
        rated=labels.rated,
    )
    log = log.drop(labels.missing, "no label")
    log = log.drop(users.missing[log.user], "no user id")
    log = log.drop(items.missing[log.item], "no item id")
    log = log.drop(np.isnan(log.time), "no time")
    if not len(log):
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in log.dropped.items())
        raise UserError(f"{table.name} has no complete rows: {reasons}.")
    return log


def _times(columns: list[Column], length: int, settings: DataSettings) -> tuple[np.ndarray, str]:
    """[L] times, and a note of the first and the last."""
    if not columns:
        note = "Time: the log has no time column, so its rows are taken to be in time order."
        return np.arange(length, dtype=np.float64), note
    values, show = read_times(columns, settings.date_order)
    if np.isnan(values).all():
        return values, ""
    first, last = show(int(np.nanargmin(values))), show(int(np.nanargmax(values)))
    return values, f"Time: {'+'.join(column.name for column in columns)!r}, from {first} to {last}."
