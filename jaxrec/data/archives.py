"""Unpacking archives into a temporary folder, and nowhere else."""

import bz2
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from jaxrec.core.errors import UserError
from jaxrec.data.layouts import is_unread
from jaxrec.data.streams import damaged

TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
ARCHIVES = (".zip", ".bz2", ".xz", *TARS)
# zipfile raises RuntimeError for a password or a compression method that it lacks.
DAMAGE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yields a temporary folder with the files of an archive. Any other path is yielded as it is."""
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    if path.is_dir() or not path.name.lower().endswith(ARCHIVES):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="jaxrec-") as temporary:
        folder = Path(temporary).resolve()
        try:
            for name, content in _members(path):
                target = (folder / name).resolve()
                if not target.is_relative_to(folder):
                    raise UserError(f"{path.name} is unsafe: {name!r} would be written outside its folder.")
                with content:
                    if not is_unread(name):
                        target.parent.mkdir(parents=True, exist_ok=True)
                        with target.open("wb") as file:
                            shutil.copyfileobj(content, file)
        except DAMAGE as error:
            raise damaged(path, error) from error
        yield folder


def _members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """The name and content of each regular file. Links and devices are never created."""
    name = path.name.lower()
    if name.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            yield from (
                (entry.filename, archive.open(entry)) for entry in archive.infolist() if not entry.is_dir()
            )
    elif name.endswith(TARS):
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and (content := tar.extractfile(member)):
                    yield member.name, content
            while tar.fileobj.read(1 << 20):  # the compressor's checksum comes after the last file
                pass
    else:
        with bz2.open(path) if name.endswith(".bz2") else lzma.open(path) as stream:
            yield path.stem, stream
