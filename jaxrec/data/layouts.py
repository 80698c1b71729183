"""Which files of a folder are the log and its feature tables, and what their names say about them."""

from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from jaxrec.core.errors import UserError

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}  # those that are read without unpacking
FORMATS = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Layout:
    """Patterns of file names. A log `in_parts` may match several files, which are read in name order."""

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
    quote: str = '"'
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
    return Dialect(encoding, quote="", header=MOVIELENS_HEADERS[path.name])


def find_files(path: Path, name: str) -> Files:
    """The files to read in a folder, or the file itself. `name` is what messages call it."""
    if not path.is_dir():
        return Files([path])
    files = _files_in(path)

    def matching(pattern: str) -> list[Path]:
        return [file for file in files if fnmatch(file.name.lower(), pattern)]

    layout = next((layout for layout in LAYOUTS if matching(layout.log)), Layout(""))
    users, items = matching(layout.users), matching(layout.items) or matching(Layout.items)
    log = matching(layout.log) or [
        file for file in files if format_of(file) in FORMATS and file not in users + items
    ]
    if not log:
        raise UserError(f"{name} holds no log: no file in it ends in {', '.join(FORMATS)}.")
    for kind, found in [
        ("logs", log[:1] if layout.in_parts else log),
        ("user tables", users),
        ("item tables", items),
    ]:
        if len(found) > 1:
            names = ", ".join(str(file.relative_to(path)) for file in found[:10])
            raise UserError(
                f"{name} holds {len(found)} possible {kind} ({names}). Give the path of one file."
            )
    return Files(log, next(iter(users), None), next(iter(items), None))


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
