"""Arguments that may be a name, an object or a path."""

from pathlib import Path

from jaxrec.core.files import user_path


def with_home[T](value: T) -> T | str:
    """Expands `~` in a path, as a shell would have. A name or an object passes unchanged."""
    return str(user_path(value)) if isinstance(value, str | Path) and str(value).startswith("~") else value
