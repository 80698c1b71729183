"""Writing files and folders so that a crash or a power cut leaves the old or the new, never half of one."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxrec.core.errors import UserError
from jaxrec.core.locks import require_still_held

DRAFT = ".jaxrec-draft-"  # starts the name of everything unfinished, and of nothing that a user would make


def user_path(path: str | Path) -> Path:
    """A path as a user gave it: a leading `~` is a home folder, and no other character is special."""
    expanded = Path(os.path.expanduser(path))  # noqa: PTH111  (Path.expanduser refuses a file named ~old.csv)
    # What is left of "./~/x" must not be taken for a home folder by the next library that sees it.
    return expanded.absolute() if str(expanded).startswith("~") else expanded


def cache_folder() -> Path:
    """Where downloads, compiled programs and the demo simulator are kept."""
    return user_path(os.environ.get("JAXREC_CACHE") or "~/.cache/jaxrec").resolve()


@contextmanager
def staged(path: Path, replace_folder: bool = False) -> Iterator[Path]:
    """Yields a hidden place to write a file or folder at. On success, flushes it and moves it to `path`.

    This replaces any file at `path`, so it is for jaxrec's own. For a path that a user names, see `outputs`.
    """
    try:
        target = path.parent.resolve() / path.name
        existing = nearest_existing(target.parent)
        with _scratch(existing) as scratch:
            draft = scratch / path.name
            try:
                yield draft
            except UserError as error:  # the user has never heard of the draft
                error.args = (str(error).replace(str(draft), str(path)),)
                raise
            sync(draft)
            require_still_held(target.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            if replace_folder and target.is_dir():
                _swap(draft, target, scratch / f"{DRAFT}replaced")
            else:
                draft.replace(target)
            # A name is stored in its folder, so each folder that has gained one is flushed too.
            for folder in target.parents:
                if folder.is_relative_to(existing):
                    _flush(folder)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def sync(path: Path) -> None:
    """Waits until a file, or a folder and all in it, is on the disk."""
    for part in [*path.rglob("*"), path]:
        _flush(part)


def discard(path: Path) -> None:
    """Deletes a file or folder in one step, so that half of it never stands under its name."""
    with _scratch(path.parent.resolve()) as scratch:
        path.rename(scratch / path.name)
        _flush(path.parent)


def remove_drafts(folder: Path) -> None:
    """Clears what a killed writer left directly in `folder`. Call it only while holding the lock."""
    for draft in list(folder.glob(f"{DRAFT}*")):
        shutil.rmtree(draft)


def numbered(folder: Path, suffix: str = "") -> list[int]:
    """The numbers of the entries named like 000000120 + `suffix`, in order. Other names are not ours."""
    names = [entry.name for entry in folder.iterdir()] if folder.exists() else []
    pattern = re.compile(rf"([0-9]{{9}}|[1-9][0-9]{{9}}){re.escape(suffix)}")
    return sorted(int(found[1]) for name in names if (found := pattern.fullmatch(name)))


def nearest_existing(path: Path) -> Path:
    """`path`, or else the closest folder above it that exists."""
    return next(place for place in (path, *path.parents) if place.exists())


def require_new(folder: Path, advice: str = "Choose another folder.") -> None:
    """Refuses a path that holds anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists. {advice}")
    require_movable(folder)


def require_movable(folder: Path) -> None:
    """A finished folder is renamed into place, which cannot be done to a mount or to the current folder."""
    if Path.cwd().is_relative_to(folder.resolve()) or os.path.ismount(folder):
        raise UserError(f"{folder} cannot be replaced by a finished folder. Name a new one inside it.")


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """A hidden folder on the same disk as `parent`, so that renaming to or from it is one step."""
    require_still_held(parent)
    scratch = parent / f"{DRAFT}{secrets.token_hex(6)}"
    try:
        scratch.mkdir()
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _swap(new: Path, target: Path, aside: Path) -> None:
    """No rename replaces a folder that holds files, so the old one steps aside, and returns on failure."""
    try:
        target.rename(aside)
        new.rename(target)
    finally:
        if not target.exists():
            aside.rename(target)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network disks cannot flush a folder
            raise
    finally:
        os.close(descriptor)


def with_home[T](value: T) -> T | str:
    """Expands `~` in a path, as a shell would have. A name or an object passes unchanged."""
    return str(user_path(value)) if isinstance(value, str | Path) and str(value).startswith("~") else value
