"""The names that columns usually have, and how names are compared."""

import re
from collections.abc import Mapping, Sequence


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ROLES = ("user", "item", "time", "label")
UNNAMED = "column{}"  # the columns of a file without a header, counted from 1

CLICKS = _set("click isclick clicked isclicked clicks")
RATINGS = _set("rating ratings overall stars score")
COUNTS = _set("n nb num number of count counts cnt total times plays playcount views quantity qty")
# Flags with these names are read as further labels.
BEHAVIOURS = _set(
    "like liked follow comment forward share hate long_view cart add_to_cart purchase purchased buy"
)
# Words that mark a column as a possible label: in its name, or as events in its cells.
LABEL_WORDS = CLICKS | RATINGS | _set("event action behavior behaviour activity interaction feedback outcome")
NOT_LABEL_WORDS = _set("id time timestamp date")  # as in event_id
EVENTS = _set(
    "click clicked impression shown skip skipped dislike disliked view viewed pageview pv "
    "cart addtocart purchase purchased buy transaction"
)
DAYS = _set("date day dt")
TIMES_OF_DAY = _set("hour hourmin hhmm hhmmss timeofday clock")

# For each role, groups of names from the most to the least telling. Two from one group are ambiguous.
USUAL = frozendict(
    user=[
        _set("userid uid reviewerid customerid visitorid memberid clientid"),
        _set("user customer visitor username"),
    ],
    item=[
        _set("parentasin"),
        _set("itemid iid movieid videoid productid bookid articleid trackid songid asin isbn sku"),
        _set("item movie video product book article track song"),
    ],
    time=[
        _set("timestamp timems timestampms unixreviewtime unixtime ts datetime eventtime createdat"),
        _set("time"),
        _set("date"),
    ],
    label=[CLICKS, _set("label"), RATINGS],
    title=[_set("title movietitle"), _set("name itemname productname")],
)


def words(name: str) -> list[str]:
    """The lower-case words of a name, without RecBole's ":token"."""
    name = re.sub(r":(token|float)(_seq)?$", "", name.strip())
    return re.findall(r"[^\W_]+", name.casefold())


def loose_words(name: str) -> set[str]:
    """The words of a name that may also be parted by capitals, as in "numClicks"."""
    return set(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def plain(name: str) -> str:
    """One spelling for "User ID", "userId" and "user_id:token"."""
    return "".join(words(name))


def behaviour_name(name: str) -> str:
    return "_".join(words(name)).removeprefix("is_")


def names_for(role: str, given: Mapping[str, str]) -> set[str]:
    """The plain names by which a header can call the column for `role`."""
    return {plain(given[role])} if role in given else {*group for group in USUAL[role]}


def usual_columns(header: Sequence[str], role: str) -> list[int]:
    """The positions of the most telling names for `role`."""
    groups = ([at for at, name in enumerate(header) if plain(name) in group] for group in USUAL[role])
    return next(filter(None, groups), [])


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")
