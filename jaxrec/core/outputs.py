"""Writing where a user says, as with `--out`, without destroying anything of theirs.

Making a `FileOutput` or a `FolderOutput` refuses what may not be replaced, so make it before the work.
Its `writing` checks again at the end, because the work may have taken hours.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxrec.core.errors import UserError
from jaxrec.core.files import cache_folder, nearest_existing, require_movable, require_new, staged, user_path

FORCE = "--force (force=True in Python)"


class FileOutput:
    """A file that replaces only an unchanged one of its own `kind`, such as "report", unless forced.

    A CSV has no room for a mark of its maker, so the cache keeps a receipt for each file written.
    """

    def __init__(self, path: str | Path, kind: str, force: bool = False) -> None:
        self.path, self.kind, self.force = user_path(path), kind, force
        place = os.fsencode(self.path.parent.resolve() / self.path.name)
        self._receipt = cache_folder() / "receipts" / hashlib.sha256(place).hexdigest()
        self._check()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a draft with the same name, to write the file at."""
        with staged(self.path) as draft:
            yield draft
            fingerprint = self._fingerprint(draft)
            self._check()
        # The file itself is safe. Without a receipt, making it again merely needs --force.
        with suppress(UserError), staged(self._receipt) as draft:
            draft.write_text(fingerprint, "utf-8")

    def _check(self) -> None:
        _require_writable(self.path)
        if not self.path.exists():
            return
        if not self.path.is_file():
            raise UserError(f"{self.path} already exists and is not a file. Choose another name.")
        if not (self.force or self.path.stat().st_size == 0 or self._is_own()):
            raise UserError(
                f"{self.path} already exists, and is not a {self.kind} just as jaxrec wrote it. "
                f"Choose another name, or replace it with {FORCE}."
            )

    def _is_own(self) -> bool:
        try:
            return self._receipt.read_text("utf-8") == self._fingerprint(self.path)
        except OSError:
            return False

    def _fingerprint(self, path: Path) -> str:
        with path.open("rb") as file:
            return f"{self.kind} {hashlib.file_digest(file, 'sha256').hexdigest()}"


class FolderOutput:
    """A new folder. If forced, it replaces one of its own `kind`, but never one that holds other files.

    `contents` are glob patterns for all the files of that kind of folder. The first names one that it always
    has. `advice` is one more way out to offer, as a sentence.
    """

    def __init__(
        self, path: str | Path, kind: str, contents: Sequence[str], force: bool = False, advice: str = ""
    ) -> None:
        self.path, self.kind, self.contents = user_path(path), kind, contents
        self.force, self.advice = force, advice
        self._check()

    @property
    def replaces(self) -> bool:
        """Whether an earlier folder of this kind is there."""
        return (self.path / self.contents[0]).is_file()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a draft to make the folder at. An earlier folder goes only once the new one is whole."""
        with staged(self.path.resolve(), replace_folder=self.force) as draft:
            yield draft
            self._check()

    def _check(self) -> None:
        _require_writable(self.path)
        if not self.replaces:
            require_new(self.path, f"It is no {self.kind}, so it is never replaced. Choose another folder.")
        elif not self.force:
            require_new(
                self.path, f"Choose another folder, or replace it with {FORCE}. {self.advice}".strip()
            )
        elif other := next(self._other_files(), None):
            raise UserError(
                f"{self.path} holds {other}, which is no part of the {self.kind}. "
                "Move that out, or choose another folder."
            )
        require_movable(self.path)

    def _other_files(self) -> Iterator[Path]:
        for folder, _, names in self.path.walk():
            for name in sorted(names):
                file = (folder / name).relative_to(self.path)
                if not any(map(file.full_match, self.contents)):
                    yield file


def _require_writable(path: Path) -> None:
    folder = nearest_existing(path.absolute().parent)
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise UserError(f"Cannot write {path}: {folder} is not a folder that you may write in.")
