"""From what the user names to a `Dataset`: find, read, filter, cut."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxrec.core.errors import UserError, unknown
from jaxrec.core.files import user_path
from jaxrec.data.archives import unpacked
from jaxrec.data.columns import check_roles, find_roles
from jaxrec.data.dataset import Dataset
from jaxrec.data.demo import demo_tables
from jaxrec.data.events import Events
from jaxrec.data.features import id_names, read_metadata
from jaxrec.data.filtering import in_time_order, without_duplicates, without_rare
from jaxrec.data.interactions import Interactions, read_interactions
from jaxrec.data.layouts import find_files, find_table, folder_values
from jaxrec.data.named import NAMED_SETS, download
from jaxrec.data.names import names_for
from jaxrec.data.negatives import with_negatives
from jaxrec.data.reading import open_table
from jaxrec.data.settings import DataSettings
from jaxrec.data.slates import cut
from jaxrec.data.table import Table, frame_table, joined, with_constants, with_fields

type Source = str | Path | pd.DataFrame
NAMES = ("demo", *NAMED_SETS)


class Found(NamedTuple):
    """What a source holds."""

    name: str
    parts: list[tuple[Source, dict[str, str]]]  # of the log, each with the columns that its folders name
    users: Source | None = None
    items: Source | None = None


def load_dataset(
    source: Source,
    settings: DataSettings = DataSettings(),  # noqa: B008  (frozen)
    *,
    columns: Mapping[str, str] | None = None,
    users: Source | None = None,
    items: Source | None = None,
) -> Dataset:
    """Reads, filters and cuts an interaction log.

    `source` is "demo", the name of a known data set, a file, folder or archive, or a DataFrame.
    `columns` maps "user", "item", "time" and "label" to column names that are not the usual ones; several
    labels are joined by "+", the click first. `users` and `items` are feature tables, which take the place
    of any that come with the source.
    """
    columns = {role: str(column) for role, column in (columns or {}).items()}
    check_roles(columns)
    settings.check()
    with ExitStack() as cleanup:
        found = _locate(source, settings, cleanup)

        def table(source: Source, what: str, *keys: set[str]) -> Table:
            if isinstance(source, pd.DataFrame):
                return frame_table(source, f"The {what} DataFrame")
            path = user_path(source)
            file = find_table(cleanup.enter_context(unpacked(path)), path.name)
            return cleanup.enter_context(open_table(file, settings.encoding, keys))

        def feature_table(role: str, given: Source | None, own: Source | None) -> Table | None:
            source = own if given is None else given
            return None if source is None else table(source, role, id_names(role, columns))

        # The feature tables are opened first, so that a wrong path shows before minutes of reading.
        user_table = feature_table("user", users, found.users)
        item_table = feature_table("item", items, found.items)
        keys = names_for("user", columns), names_for("item", columns)
        parts = [with_constants(table(part, "log", *keys), values) for part, values in found.parts]
        log = _filtered(joined(parts), columns, settings)
        if len(parts) > 1:
            log = log.noting(f"{len(parts):,} files were read as one log, in the order of their names.")
        about_users = read_metadata(user_table, "user", log.user_ids, columns)
        about_items = read_metadata(item_table, "item", log.item_ids, columns)

    events = Events.of(log.user, log.item, log.labels[:, 0].copy(), settings.holdout)
    if negatives := settings.negatives * bool(events.click.all()):
        log = with_negatives(log, negatives, settings.seed)
    slates = cut(log, settings.slate_size, events, settings.holdout)
    if not len(slates.clicked):
        raise UserError(
            "No click is left in a slate: all are in the last rows of a user, which fill none. "
            "data.slate_size=1 uses every row."
        )
    if left_over := len(log) - slates.slate.size:
        log = log.noting(
            f"{left_over:,} rows at the ends of histories fill no slate, so liking is not fitted on them."
        )
    return Dataset(
        name=found.name,
        user_ids=np.array(log.user_ids.to_pylist(), dtype=str),
        item_ids=np.array(log.item_ids.to_pylist(), dtype=str),
        titles=about_items.titles,
        user_features=about_users.features,
        item_features=about_items.features,
        behaviours=log.behaviours,
        **slates._asdict(),
        events=events,
        rated=log.rated,
        negatives=negatives,
        interactions=len(events.item),
        dropped=log.dropped,
        notes=log.notes + about_users.notes + about_items.notes,
    )


def _filtered(table: Table, columns: Mapping[str, str], settings: DataSettings) -> Interactions:
    """The rows of a log that are kept, by user and time."""
    table = with_fields(table, [*names.split("+") for names in columns.values()])
    roles = find_roles(table, columns)
    try:
        log = without_duplicates(read_interactions(table, roles, settings))
        log = without_rare(log, settings)
    except UserError as error:
        if not roles.guess:
            raise
        raise UserError(f"{error} {roles.guess} If that is wrong, name the right columns.") from error
    return in_time_order(log)


def _locate(source: Source, settings: DataSettings, cleanup: ExitStack) -> Found:
    if isinstance(source, pd.DataFrame):
        return Found("dataframe", [(source, {})])
    if not isinstance(source, str | os.PathLike):
        raise UserError(
            f"The data must be a name, a path or a pandas DataFrame, not {type(source).__name__}."
        )
    path = user_path(os.fspath(source))
    # The text "ml-1m" always means the data set, and "./ml-1m" a folder.
    known = str(source) if str(source) in NAMES and (isinstance(source, str) or not path.exists()) else None
    if known == "demo":
        log, users, items = demo_tables(settings.seed)
        return Found(known, [(log, {})], users, items)
    if known:
        path = download(known, settings)
    elif not path.exists() and path.stem == str(source):
        raise UserError(f"There is no file or folder {path}. {unknown('data set', path.name, NAMES)}")
    root = cleanup.enter_context(unpacked(path))
    files = find_files(root, path.name or str(path))
    name = known or path.resolve().name.split(".")[0]
    return Found(name, [(file, folder_values(file, root)) for file in files.log], files.users, files.items)
