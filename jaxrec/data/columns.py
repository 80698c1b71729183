"""Which columns of a table hold the user, the item, the time and the labels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from jaxrec.core.errors import UserError, unknown
from jaxrec.data.table import Table
from jaxrec.data.values import Column

ROLES = ("user", "item", "time", "label")
CLICKS = "click isclick clicked isclicked clicks"
RATINGS = "rating ratings overall stars score"
# For each role, groups of names from the most to the least telling. Two from one group are ambiguous.
USUAL = {
    "user": [
        "userid uid reviewerid customerid visitorid memberid clientid",
        "user customer visitor username",
    ],
    "item": [
        "parentasin",
        "itemid iid movieid videoid productid bookid articleid trackid songid asin isbn sku",
        "item movie video product book article track song",
    ],
    "time": [
        "timestamp timems timestampms unixreviewtime unixtime ts datetime eventtime createdat",
        "time",
        "date",
    ],
    "label": [CLICKS, "label", RATINGS],
    "title": ["title movietitle", "name itemname productname"],
}
BEHAVIOURS = "like liked follow comment forward share hate long_view cart add_to_cart purchase purchased buy"
EVENTS = "click clicked impression shown skip skipped dislike"
UNNAMED = "column{}"  # the columns of a file without a header, counted from 1


@dataclass(frozen=True)
class Roles:
    """Positions in a table's header."""

    user: int
    item: int
    time: tuple[int, ...]  # none, one, or a date and a time of day
    labels: tuple[int, ...]  # the click first
    notes: tuple[str, ...] = ()


def words(name: str) -> list[str]:
    """The lower-case words of a column's name, without RecBole's type."""
    return re.findall(r"[^\W_]+", re.sub(r":(token|float)(_seq)?$", "", name.strip()).casefold())


def plain(name: str) -> str:
    """One spelling for "User ID", "userId" and "user_id:token"."""
    return "".join(words(name))


def behaviour_name(name: str) -> str:
    return "_".join(words(name)).removeprefix("is_")


def names_for(role: str, given: Mapping[str, str]) -> set[str]:
    """The plain names by which a header can call the column for `role`."""
    return {plain(given[role])} if role in given else set(" ".join(USUAL[role]).split())


def check_roles(given: Mapping[str, str]) -> None:
    for role in given.keys() - set(ROLES):
        raise unknown("column role", role, ROLES)


def usual_column(table: Table, role: str) -> int | None:
    """The column that has one of the usual names for `role`."""
    for group in USUAL[role]:
        found = [at for at, name in enumerate(table.header) if plain(name) in group.split()]
        if len(found) > 1 and role in ROLES:
            options = " or ".join(repr(table.header[at]) for at in found)
            raise UserError(
                f"{table.name}: the {role} could be {options}. Choose with --columns {role}=NAME."
            )
        if found:
            return found[0]
    return None


def find_roles(table: Table, given: Mapping[str, str]) -> Roles:
    """The columns that `given` names, and for the other roles those that have the usual names."""
    found = {role: _named_columns(table, role, names) for role, names in given.items()}
    headless = table.header[0] == UNNAMED.format(1)
    guess = _guess_by_content(table, found) if headless else _guess_by_name(table, found)
    found = guess | found
    for role in ("user", "item"):
        if len(found[role]) != 1:
            raise UserError(
                f"{table.name}: cannot tell which column holds the {role}. The columns are "
                f"{_listed(table.header)}. Name it with --columns {role}=NAME."
            )
    used = [at for positions in found.values() for at in positions]
    for at in used:
        if used.count(at) > 1:
            raise UserError(f"{table.name}: column {table.header[at]!r} is used twice. Check --columns.")
    unused = [at for at, name in enumerate(table.header) if at not in used and name]
    if "label" not in given:
        flags = [at for at in unused if _is_flag(table, at)]
        for at in [] if found["label"] else [*flags, *unused]:
            if looks := "0 and 1" if at in flags else _label_like(table, at):
                raise UserError(
                    f"{table.name}: column {table.header[at]!r} holds {looks}, so it may be the label. "
                    "Name the label with --columns label=NAME, or give label=none if all rows are clicks."
                )
        found["label"] += tuple(at for at in flags if behaviour_name(table.header[at]) in BEHAVIOURS.split())
    notes = []
    if headless and guess:
        read = (f"{role}={'+'.join(table.header[at] for at in found[role]) or 'none'}" for role in ROLES)
        notes.append(f"The log has no header, and was read as --columns {','.join(read)}.")
    elif unused and not (found["time"] and found["label"]):
        notes.append(f"Columns not used: {_listed([table.header[at] for at in unused])}. See --columns.")
    return Roles(found["user"][0], found["item"][0], found["time"], found["label"], tuple(notes))


def _named_columns(table: Table, role: str, names: str) -> tuple[int, ...]:
    """The positions for "a" or "a+b". The name "none" switches a role off."""
    if names not in table.header and plain(names) in ("", "none"):
        return ()
    positions = []
    for name in [names] if names in table.header else names.split("+"):
        found = [at for at, known in enumerate(table.header) if known == name]
        found = found or [at for at, known in enumerate(table.header) if plain(known) == plain(name)]
        if not found:
            raise UserError(f"{table.name}: {unknown(f'{role} column', name, table.header)}")
        if len(found) > 1:
            raise UserError(f"{table.name} has {len(found)} columns called {name!r}. Rename all but one.")
        positions += found
    return tuple(positions)


def _guess_by_name(table: Table, known: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    guess: dict[str, tuple[int, ...]] = {}
    for role in ROLES:
        if role not in known:
            at = usual_column(table, role)
            guess[role] = () if at is None else (at,)
    dates = [at for at, name in enumerate(table.header) if plain(name) == "date"]
    if guess.get("time") and dates and _share(table, guess["time"][0], r"^\d\d?:\d\d") > 0.5:
        guess["time"] = (dates[0], *guess["time"])
    return guess


def _guess_by_content(table: Table, known: Mapping[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    """MovieLens and Amazon publish a user, an item, a rating and a time without a header."""
    if set(known) == set(ROLES):
        return {}
    user, item = (0,), (1,)
    if _share(table, 1, r"^A[0-9A-Z]{9,}$") > 0.9 and _share(table, 0, r"^[0-9B][0-9A-Z]{9}$") > 0.9:
        user, item = item, user  # Amazon's 2018 edition has the product first
    guess = {"user": user, "item": item, "time": (), "label": ()} | dict(known)
    for at in range(len(table.header)):
        role = "label" if _share(table, at, r"^(\d|10)([.,]\d+)?$") > 0.9 else "time"
        if role in known or any(at in positions for positions in guess.values()):
            continue
        if guess[role]:
            raise UserError(
                f"{table.name} has no header, and its {len(table.header)} columns are in no known layout. "
                "Name them like --columns user=column1,item=column2,label=column3,time=column4."
            )
        guess[role] = (at,)
    return guess


def _sampled(table: Table, at: int) -> Column:
    return Column(table.name, table.header[at], table.sample.column(at))


def _share(table: Table, at: int, pattern: str) -> float:
    """The share of a column's first cells that match."""
    return pc.mean(pc.match_substring_regex(_sampled(table, at).text(), pattern)).as_py() or 0.0


def _is_flag(table: Table, at: int) -> bool:
    if table.sample.column(at).type.num_fields:  # lists and records
        return False
    values, wrong = _sampled(table, at).try_numbers()
    known = values[~np.isnan(values)]
    return bool(len(known) and not wrong.any() and np.isin(known, (0, 1)).all())


def _label_like(table: Table, at: int) -> str:
    """What a column seems to hold, if taking its every row for a click could be badly wrong."""
    if table.sample.column(at).type.num_fields:
        return ""
    column = _sampled(table, at)
    values, wrong = column.try_numbers()
    if wrong.any():
        events = set(pc.utf8_lower(column.text()).to_pylist()) - {""}
        return "events" if len(events) > 1 and events & set(EVENTS.split()) else ""
    stars = set(values[~np.isnan(values)])
    named = len(stars) > 1 and set(words(table.header[at])) & set(RATINGS.split())
    return "ratings" if named or (len(stars) > 3 and stars <= set(np.arange(1, 11) / 2)) else ""


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
