"""Which files of a folder are the log and its feature tables, and what their names say about them."""

import re
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import unquote

from jaxrec.core.errors import UserError

COMPRESSIONS = (".gz", ".zst")  # those that are read without unpacking
FORMATS = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".json", ".jsonl", ".ndjson")
UNREAD = ("*kuairand*/log_random_*.csv", "*kuairand*/video_features_statistic_*.csv")
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # how Spark and Hive spell an empty value in a folder's name


@dataclass(frozen=True)
class Layout:
    """Patterns of file names. All files that match a log `in_parts` are joined, in name order."""

    log: str
    users: str = "users.*"
    items: str = "items.*"
    in_parts: bool = False


LAYOUTS = (
    Layout("u.data", "u.user", "u.item"),  # MovieLens 100K
    Layout("*.inter", "*.user", "*.item"),  # RecBole
    Layout("ratings.*", items="movies.*"),  # the later MovieLens editions
    Layout("log_standard_*.csv", "user_features_*.csv", "video_features_basic_*.csv", True),  # KuaiRand
    Layout("part-*", in_parts=True),  # Spark and its like
)


@dataclass(frozen=True)
class Dialect:
    encoding: str
    quoted: bool = True  # whether a cell may be in quotes
    header: tuple[str, ...] = ()  # for a file that has none


MOVIELENS_HEADERS = {
    "ratings.dat": ("user", "item", "rating", "time"),
    "users.dat": ("user", "gender", "age", "occupation", "zip"),
    "movies.dat": ("item", "title", "genres"),
    "u.data": ("user", "item", "rating", "time"),
    "u.user": ("user", "age", "gender", "occupation", "zip"),
    "u.item": ("item", "title", "release date", "video release date", "url"),
}


@dataclass(frozen=True)
class Files:
    log: list[Path]
    users: Path | None = None
    items: Path | None = None


def format_of(path: Path) -> str:
    """The suffix that tells the format: ".csv" for both log.CSV and log.csv.gz."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def dialect_of(path: Path, encoding: str) -> Dialect:
    if path.name not in MOVIELENS_HEADERS:
        return Dialect(encoding)
    # Film titles are in Latin-1 up to MovieLens 1M, and in UTF-8 from 10M, the first edition with tags.
    if path.name in ("movies.dat", "u.item") and not path.with_name("tags.dat").exists():
        encoding = "latin-1"
    return Dialect(encoding, quoted=False, header=MOVIELENS_HEADERS[path.name])


def is_unread(member: str) -> bool:
    """Whether a file of an archive is one that no layout reads, and so need not be unpacked."""
    return any(fnmatch(member.lower(), pattern) for pattern in UNREAD)


def folder_values(file: Path, root: Path) -> dict[str, str]:
    """The columns that the folders between `root` and a file stand for, as in click=1/part-0.parquet."""
    pairs = (unquote(folder).partition("=") for folder in file.relative_to(root).parent.parts)
    return {name: value.replace(NO_VALUE, "") for name, equals, value in pairs if equals}


def find_files(path: Path, name: str) -> Files:
    """The files to read in a folder, or the file itself. `name` is what messages call it."""
    if not path.is_dir():
        return Files([path])
    files = _files_in(path)

    def matching(pattern: str) -> list[Path]:
        return [file for file in files if fnmatch(file.name.lower(), pattern)]

    def listed(found: list[Path]) -> str:
        return ", ".join(str(file.relative_to(path)) for file in found[:10])

    layout = next((layout for layout in LAYOUTS if matching(layout.log)), Layout(""))
    users, items = matching(layout.users), matching(layout.items) or matching(Layout.items)
    others = [file for file in files if format_of(file) in FORMATS and file not in users + items]
    log = matching(layout.log) or sorted(others, key=_by_numbers)
    if not log:
        raise UserError(f"{name} holds no log: no file in it ends in {', '.join(FORMATS)}.")
    if len({_series(file, path, layout) for file in log}) > 1:
        raise UserError(
            f"{name} holds {len(log)} possible logs ({listed(log)}). Give the path of one file. If they are "
            "the parts of one log, put them in one folder and begin each name with part-."
        )
    for role, found in [("user", users), ("item", items)]:
        if len(found) > 1:
            raise UserError(
                f"{name} holds {len(found)} possible {role} tables ({listed(found)}). Move all but one away."
            )
    return Files(log, next(iter(users), None), next(iter(items), None))


def _series(file: Path, root: Path, layout: Layout) -> str:
    """What the parts of one log have in common: their path, less its numbers and its name=value folders.

    Files like clicks.csv and views.csv are not joined, since their names may be all that tells them apart.
    """
    *folders, name = file.relative_to(root).parts
    if layout.in_parts or (folder_values(file, root) and format_of(file) in (".parquet", ".pq")):
        name = ""  # writers of partitioned Parquet make up random names
    return re.sub(r"\d+", "0", "/".join([*(folder.partition("=")[0] for folder in folders), name]))


def _by_numbers(file: Path) -> str:
    """A sort key that puts day2 before day10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))


def find_table(path: Path, name: str) -> Path:
    """The only file in a folder, or the file itself."""
    files = _files_in(path) if path.is_dir() else [path]
    if len(files) != 1:
        raise UserError(f"{name} holds {len(files)} files, not one table. Give the path of one file.")
    return files[0]


def _files_in(folder: Path) -> list[Path]:
    def is_data(file: Path) -> bool:
        hidden = any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts)
        return file.is_file() and not hidden and not file.name.lower().startswith(("readme", "licen"))

    return sorted(filter(is_data, folder.rglob("*")))
