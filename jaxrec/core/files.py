"""Writing files and folders so that a crash leaves either the old or the new, never half of one."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxrec.core.errors import UserError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a hidden sibling to write a file or folder at, and renames it to `path` on success."""
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        remove(draft)


def remove(path: Path) -> None:
    """Deletes a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def remove_drafts(folder: Path) -> None:
    """Clears what a killed writer left under `folder`. Call it only while holding the folder's lock."""
    for draft in list(folder.rglob(".draft-*")):
        remove(draft)


def require_new(folder: Path, advice: str = "Choose another folder, or delete it first.") -> None:
    """Refuses a path that holds anything."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists. {advice}")
    if folder.resolve() == Path.cwd() or os.path.ismount(folder):
        raise UserError(f"{folder} cannot be replaced by a finished folder. Name a new one inside it.")


def cache_folder() -> Path:
    """Where downloads, compiled programs and the demo simulator are kept."""
    return Path(os.environ.get("JAXREC_CACHE") or "~/.cache/jaxrec").expanduser().resolve()
