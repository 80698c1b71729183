"""From what the user names to a `Dataset`: find, read, filter, cut."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from jaxrec.core.errors import UserError, unknown
from jaxrec.data.archives import unpacked
from jaxrec.data.columns import check_roles, names_for
from jaxrec.data.dataset import Dataset
from jaxrec.data.demo import demo_tables
from jaxrec.data.features import id_names, read_metadata
from jaxrec.data.filtering import in_time_order, without_duplicates, without_rare
from jaxrec.data.layouts import find_files, find_table
from jaxrec.data.log import read_log
from jaxrec.data.named import NAMED_SETS, download
from jaxrec.data.negatives import with_negatives
from jaxrec.data.reading import file_table
from jaxrec.data.settings import DataSettings
from jaxrec.data.slates import cut
from jaxrec.data.table import Table, frame_table

type Source = str | Path | pd.DataFrame
NAMES = ("demo", *NAMED_SETS)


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
    with ExitStack() as cleanup:
        name, parts, own_users, own_items = _locate(source, settings, cleanup)

        def table(source: Source, what: str, *keys: set[str]) -> Table:
            if isinstance(source, pd.DataFrame):
                return frame_table(source, f"The {what} DataFrame")
            path = Path(source).expanduser()
            return file_table(
                find_table(cleanup.enter_context(unpacked(path)), path.name), settings.encoding, keys
            )

        def feature_table(role: str, given: Source | None, own: Source | None) -> Table | None:
            source = own if given is None else given
            return None if source is None else table(source, role, id_names(role, columns))

        # The feature tables are opened first, so that a wrong path shows before minutes of reading.
        user_table = feature_table("user", users, own_users)
        item_table = feature_table("item", items, own_items)
        tables = [
            table(part, "log", names_for("user", columns), names_for("item", columns)) for part in parts
        ]
        log = without_duplicates(read_log(tables, columns, settings))
        log = without_rare(log, settings)
        log = in_time_order(log)
        about_users = read_metadata(user_table, "user", log.user_ids, columns)
        about_items = read_metadata(item_table, "item", log.item_ids, columns)

    interactions = len(log)
    if log.labels[:, 0].all():
        log = with_negatives(log, settings.negatives, settings.seed)
    slates = cut(log, settings.slate_size)
    if left_over := len(log) - slates.slate.size:
        log = log.noting(
            f"{left_over:,} rows at the ends of users' histories fill no slate, and are not used."
        )
    return Dataset(
        name=name,
        user_ids=np.array(log.user_ids.to_pylist(), dtype=str),
        item_ids=np.array(log.item_ids.to_pylist(), dtype=str),
        titles=about_items.titles,
        user_features=about_users.features,
        item_features=about_items.features,
        behaviours=log.behaviours,
        **slates._asdict(),
        interactions=interactions,
        dropped=log.dropped,
        notes=log.notes + about_users.notes + about_items.notes,
    )


def _locate(
    source: Source, settings: DataSettings, cleanup: ExitStack
) -> tuple[str, list[Source], Source | None, Source | None]:
    """The data's name, the parts of its log, and the user and item tables that come with it."""
    if isinstance(source, pd.DataFrame):
        return "dataframe", [source], None, None
    if not isinstance(source, str | os.PathLike):
        raise UserError(
            f"The data must be a name, a path or a pandas DataFrame, not {type(source).__name__}."
        )
    path = Path(source).expanduser()
    # The text "ml-1m" always means the data set, and "./ml-1m" a folder.
    known = str(source) if str(source) in NAMES and (isinstance(source, str) or not path.exists()) else None
    if known == "demo":
        log, users, items = demo_tables(settings.seed)
        return known, [log], users, items
    if known:
        path = download(known, settings)
    elif not path.exists() and path.stem == str(source):
        raise UserError(f"There is no file or folder {path}. {unknown('data set', path.name, NAMES)}")
    files = find_files(cleanup.enter_context(unpacked(path)), path.name or str(path))
    return known or path.resolve().name.split(".")[0], [*files.log], files.users, files.items
