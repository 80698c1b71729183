"""Which columns of a table hold the user, the item, the time and the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxrec.core.errors import UserError, unknown
from jaxrec.data import names
from jaxrec.data.names import ROLES, UNNAMED, listed, loose_words, plain
from jaxrec.data.table import SAMPLE_ROWS, Table, field_names
from jaxrec.data.values import Column

type Positions = dict[str, tuple[int, ...]]  # for each role, the columns that have it

RATING = r"^(\d|10)([.,]\d+)?$"
MOMENT = r"^\d{7}|\d[-/.:,].*[-/.:,]\d|(?i:[a-z]{3}).*\d\d"  # a long number, or a date
ISO_DATE = r"^\d{4}-\d\d-\d\d([T ]|$)"
CLOCK = r"^\d\d?:\d\d"
LARGEST_CLOCK = 24_00_00_000  # a time of day in digits, down to its milliseconds
MOST_EVENTS = 20  # kinds, among a column's first cells


@dataclass(frozen=True)
class Roles:
    """Positions in a table's header."""

    user: int
    item: int
    time: tuple[int, ...]  # none, one, or several from coarse to fine
    labels: tuple[int, ...]  # the click first
    unused: tuple[int, ...]
    guess: str  # how a file without a header was read, if any of that was guessed


def check_roles(given: Mapping[str, str]) -> None:
    for role in given.keys() - set(ROLES):
        raise unknown("column role", role, ROLES)


def find_roles(table: Table, given: Mapping[str, str]) -> Roles:
    """The columns that `given` names, and for the other roles those that clearly have them."""
    header = table.header
    known = {role: _named_columns(table, role, name) for role, name in given.items()}
    headless = header[0] == UNNAMED.format(1)
    found = (_by_content(table, known) if headless else _by_name(table, known)) | known
    for role in ("user", "item"):
        if len(found[role]) != 1:
            raise UserError(
                f"{table.name}: cannot tell which column holds the {role}. The columns are "
                f"{listed(_with_nested(table))}. Name it with --columns {role}=NAME."
            )
    used = [*positions for positions in found.values()]
    for at in used:
        if used.count(at) > 1:
            raise UserError(f"{table.name}: column {header[at]!r} is used twice. Check --columns.")
    unused = [at for at, name in enumerate(header) if at not in used and name]
    if "label" not in given:
        if not found["label"]:
            _ask_for_label(table, unused)
        flags = [at for at in unused if names.behaviour_name(header[at]) in names.BEHAVIOURS]
        found["label"] += tuple(at for at in flags if _is_flag(_sampled(table, at)))
    guess = ""
    if headless and len(known) < len(ROLES):
        guess = f"The log has no header, and was read as {_as_flag(table, found)}."
    unused = [at for at in unused if at not in found["label"]]
    return Roles(found["user"][0], found["item"][0], found["time"], found["label"], tuple(unused), guess)


def _as_flag(table: Table, found: Positions) -> str:
    named = (f"{role}={'+'.join(table.header[at] for at in found[role]) or 'none'}" for role in ROLES)
    return f"--columns {','.join(named)}"


def _named_columns(table: Table, role: str, given: str) -> tuple[int, ...]:
    """The positions for "a" or "a+b". The name "none" switches a role off."""
    if given not in table.header and plain(given) in ("", "none"):
        return ()
    positions = []
    for name in [given] if given in table.header else given.split("+"):
        found = [at for at, known in enumerate(table.header) if known == name]
        found = found or [at for at, known in enumerate(table.header) if plain(known) == plain(name)]
        if not found:
            raise UserError(f"{table.name}: {unknown(f'{role} column', name, _with_nested(table))}")
        if len(found) > 1:
            raise UserError(f"{table.name} has {len(found)} columns called {name!r}. Rename all but one.")
        positions += found
    return tuple(positions)


def _with_nested(table: Table) -> list[str]:
    """The header, with each column of records replaced by the names of its fields."""
    first = [cells[0].as_py() for cells in table.sample.columns]
    return [*(field_names(name, cell) or [name]) for name, cell in zip(table.header, first, strict=True)]


def _by_name(table: Table, known: Positions) -> Positions:
    found: Positions = {}
    for role in ROLES:
        if role not in known:
            found[role] = tuple(names.usual_columns(table.header, role))
            options = [table.header[at] for at in found[role]]
            if len(set(options)) < len(options):
                raise UserError(
                    f"{table.name} has several columns called {options[0]!r}. Rename all but one."
                )
            if len(options) > 1:
                raise UserError(
                    f"{table.name}: the {role} could be {' or '.join(map(repr, options))}. "
                    f"Choose with --columns {role}=NAME."
                )
    if found.get("time"):
        found["time"] = _with_other_half(table, found["time"][0])
    return found


def _with_other_half(table: Table, time: int) -> tuple[int, ...]:
    """The time column, and its date or its time of day if it holds only the other.

    A `date` is joined to a time like 13:45. Any other pair may be unrelated, so it asks about that.
    """
    header, cells = table.header, _sampled(table, time)
    others = [at for at in range(len(header)) if at != time]
    days = [at for at in others if loose_words(header[at]) & names.DAYS]
    dates = [at for at in days if plain(header[at]) == "date"]
    if dates and cells.share(CLOCK) > 0.5:
        return dates[0], time
    values, _ = cells.try_numbers()
    if plain(header[time]) == "date":
        pairs = [(time, at) for at in others if plain(header[at]) in names.TIMES_OF_DAY]
    elif cells.share(CLOCK) > 0.5 or (np.isfinite(values).any() and np.nanmax(values) < LARGEST_CLOCK):
        pairs = [(at, time) for at in dates or days]
    else:
        pairs = []
    for day, clock in pairs:
        raise UserError(
            f"{table.name}: columns {header[day]!r} and {header[clock]!r} may be a date and a time of day. "
            f"Give --columns time={header[day]}+{header[clock]} to order by both, or time={header[time]}."
        )
    return (time,)


def _by_content(table: Table, known: Positions) -> Positions:
    """MovieLens and Amazon publish a user, an item, a rating and a time without a header."""
    if len(known) == len(ROLES):
        return {}

    def holds(at: int, pattern: str) -> bool:
        return _sampled(table, at).share(pattern) > 0.9

    undated = tuple(at for at in range(len(table.header)) if not holds(at, ISO_DATE))
    user, item = undated[:1], undated[1:2]
    if holds(1, r"^A[0-9A-Z]{9,}$") and holds(0, r"^[0-9B][0-9A-Z]{9}$"):
        user, item = item, user  # Amazon's 2018 edition has the product first
    found = {"user": user, "item": item, "time": (), "label": ()} | known
    for at, name in enumerate(table.header):
        role = "label" if holds(at, RATING) else "time"
        if role in known or any(at in positions for positions in found.values()):
            continue
        # After a rating, any number is the time. Anywhere else a small one may as well be a count.
        clear = role == "label" or found["label"] or holds(at, MOMENT)
        if found[role] or not clear:
            cell = _sampled(table, at).text()[0].as_py()[:40]
            raise UserError(
                f"{table.name} has no header, and its {len(table.header)} columns are in no known layout: "
                f"it is not clear what {name} ({cell!r}) holds. A log has one row for each interaction. "
                f"Give {_as_flag(table, found)} to leave it out, or correct that flag."
            )
        found[role] = (at,)
    return found


def _ask_for_label(table: Table, unused: Sequence[int]) -> None:
    """Refuses to take every row for a click while an unused column may say otherwise."""
    suspects = [at for at in unused if _kind_of_label(_sampled(table, at))]
    # A sorted log can start with one value only, so these columns are looked at whole.
    for at, cells in zip(suspects, table.read(suspects).columns if suspects else [], strict=True):
        column = Column(table.name, table.header[at], cells)
        if len(column.text().unique()) > 1 and (kind := _kind_of_label(column)):
            clicks = ", and set data.click_values to the events that are clicks" if kind == "events" else ""
            raise UserError(
                f"{table.name}: column {column.name!r} holds {kind}, so it may be the label: "
                f"{column.commonest()}. Name it with --columns label={column.name}{clicks}. "
                "Or give label=none if all rows are clicks."
            )


def _kind_of_label(column: Column) -> str:
    """What a column seems to hold, if that could be a label."""
    if column.cells.type.num_fields:  # lists and records
        return ""
    if _is_flag(column):
        return "0 and 1"
    named = loose_words(column.name)
    telling = bool(named & names.LABEL_WORDS) and not named & names.NOT_LABEL_WORDS
    values, wrong = column.try_numbers()
    if wrong.any():
        kinds = column.text()[:SAMPLE_ROWS].unique().to_pylist()
        telling = telling or any(loose_words(kind) & names.EVENTS for kind in kinds)
        return "events" if telling and len(kinds) <= MOST_EVENTS else ""
    values = values[~np.isnan(values)]
    if not len(values):
        return ""
    if named & names.CLICKS or (values.min() == 0 and (values == 0).mean() > 0.2):
        return "counts"
    stars = np.isin(values, np.arange(-20, 21) / 2).all() and len(np.unique(values)) > 2
    return "ratings" if stars or telling else ""


def _is_flag(column: Column) -> bool:
    if column.cells.type.num_fields:
        return False
    values, wrong = column.try_numbers()
    known = values[~np.isnan(values)]
    return bool(len(known) and not wrong.any() and np.isin(known, (-1, 0, 1)).all())


def _sampled(table: Table, at: int) -> Column:
    return Column(table.name, table.header[at], table.sample.column(at))
