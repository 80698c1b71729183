"""Opening a file, compressed or not, with its failures put into words for the user."""

import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
lazy from compression import zstd

import pyarrow as pa

from jaxrec.core.errors import UserError


@contextmanager
def opened(path: Path, encoding: str | None = None) -> Iterator[IO]:
    """Yields the file's text, or its bytes if there is no `encoding`. Checksums are tested at its end."""
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    damage: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error, pa.ArrowException)
    if path.suffix.lower() == ".zst":
        opener, damage = zstd.open, (*damage, zstd.ZstdError)
    try:
        with opener(path, "rt" if encoding else "rb", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise UserError(
            f"{path.name} is not text in the expected encoding. Save it as UTF-8 or, for CSV and TSV, set "
            "data.encoding to the name of its encoding, such as cp1252 (Western Windows) or utf-16."
        ) from error
    except damage as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> UserError:
    cause = str(error).partition("\n")[0].rstrip(":. ")
    return UserError(f"Cannot read {path.name}, which may be truncated or damaged: {cause}.")
