"""Brings what earlier releases stored up to today's format, in memory, one version at a time.

Only this file knows an earlier format. Two things keep a stored run behaving as it did:
`MIGRATIONS` for a change in what is stored, and `ADDED_SETTINGS` for a setting that it predates.
"""

import hashlib
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxrec.core.settings import Settings

type Document = dict[str, Any]
type Tables = dict[str, np.ndarray]
type Reader = Callable[[str], np.ndarray]

# A run stores all its settings, so a new default never reaches it. A new setting is listed here with the
# value that gives the behaviour from before it existed. That needs no new format.
ADDED_SETTINGS = frozendict(
    {"agent.tower": "features", "agent.vector_rate": 0.0, "agent.explore": "vector", "agent.item_noise": 0.0}
    | {"agent.recall": False, "agent.n_step": 1, "agent.reward_scale": 1.0, "agent.pace": 1.0}
    | {"model.choice": "false"}
)


class Migration(NamedTuple):
    """From one format to the next."""

    documents: Mapping[str, Callable[[Document], Document]]
    """For each kind of JSON file that changed."""
    array: Callable[[str, Reader], np.ndarray]
    """Makes the array of a name in the new format from those of the old, or raises KeyError."""
    tables: Callable[[Tables], Tables] = dict
    """The same for a simulator's or a wrapper's arrays, which are read whole."""


def _run_from_1(manifest: Document) -> Document:
    # The names of its tables need the world's class, so `table_name_in_format_1` works them out later.
    return {"contexts": []} | manifest | {"labels": ["agent.td"], "wrappers": [], "tables": None}


def _array_from_1(name: str, read: Reader) -> np.ndarray:
    if name == "replay.bool":  # gained a last column, `timed_out`, which no learner of format 1 reads
        return np.pad(read(name), ((0, 0), (0, 0), (0, 1)))
    try:
        return read(name)
    except KeyError:
        # Plain arrays became the `value` of a `PerItem` or a `Sum`, which also has an `error`.
        plain, _, part = name.rpartition(".")
        whole = read(plain)
        value = whole.astype(np.float32)
        return {"value": value, "error": (whole - value).astype(np.float32)}[part]


def _simulator_from_1(description: Document) -> Document:
    report = description["report"] | {"choice": False, "liking": True, "repeats": True}
    return description | {"report": report, "remembers": False}


def _tables_from_1(stored: Tables) -> Tables:
    """A simulator gains its log's events. Only the clicks were kept, and not which are held out."""
    user, first, _ = stored["histories.bounds"].T
    item = stored["histories.clicked"][:-1]
    # A user without a slate has no clicks, so they start and end where the next one starts.
    edges = np.append(first, np.int32(len(item)))[
        np.searchsorted(user, np.arange(len(stored["catalogue.users"]) + 1))
    ]
    events = {"item": item, "click": np.ones(len(item), bool), "start": edges[:-1]}
    events |= dict.fromkeys(("validation", "held_out", "end"), edges[1:])
    return stored | {f"events.{name}": array for name, array in events.items()}


# By the format that each reads.
MIGRATIONS = frozendict(
    {1: Migration({"run": _run_from_1, "simulator": _simulator_from_1}, _array_from_1, _tables_from_1)}
)


def document(kind: str, content: Document, version: int, wanted: int) -> Document:
    """`content`, which is of format `version`, in the format `wanted`."""
    for step in range(version, wanted):
        content = MIGRATIONS[step].documents.get(kind, dict)(content)
    return content


def array(name: str, stored: Mapping[str, np.ndarray], version: int, wanted: int) -> np.ndarray:
    """The array that the format `wanted` calls `name`, from `stored` arrays of format `version`."""
    if version == wanted:
        return stored[name]
    return MIGRATIONS[wanted - 1].array(name, lambda older: array(older, stored, version, wanted - 1))


def tables(stored: Tables, version: int, wanted: int) -> Tables:
    """`stored` arrays of format `version`, in the format `wanted`."""
    for step in range(version, wanted):
        stored = MIGRATIONS[step].tables(stored)
    return stored


def added_settings(known: Collection[str]) -> dict[str, Any]:
    """What goes beneath the stored settings of something that has the `known` keys today."""
    return {key: value for key, value in ADDED_SETTINGS.items() if key in known}


def table_name_in_format_1(settings: Settings, stored: Mapping[str, Any]) -> str:
    """A hash of the static settings that the world had then, which are those among the `stored` values."""
    signature = tuple(pair for pair in settings.signature() if f"env.{pair[0]}" in stored)
    return hashlib.sha256(repr(signature).encode()).hexdigest()[:12]
