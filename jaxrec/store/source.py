"""The host's side of an environment: its ids, building it from settings, and keeping it in a run folder."""

import dataclasses
import hashlib
import typing
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from jaxrec.core.errors import UserError
from jaxrec.core.settings import Settings
from jaxrec.envs.protocol import Environment
from jaxrec.store.formats import fill, read_arrays, write_arrays


class Names(NamedTuple):
    """The log's own ids as text, by item and user number."""

    items: list[str]
    titles: list[str]
    users: list[str]


class Source(Protocol):
    """A fitted `Simulator`, or a `Generated` environment."""

    @property
    def name(self) -> str: ...

    @property
    def settings_type(self) -> type[Settings]: ...

    def env(self, settings: Any = None) -> Environment:
        """The pure environment, with default settings unless given."""

    def names(self, settings: Any = None) -> Names: ...

    def store(self, folder: Path, settings: list[Any]) -> None:
        """Writes all that is needed to rebuild the environment under each of `settings`."""

    def require_same_items(self, settings: Any, other: Source, other_settings: Any) -> None:
        """Refuses an environment in which a policy trained here would mean nothing."""


@dataclasses.dataclass
class Generated:
    """An environment class whose tables come from its settings, such as RecoGym.

    A run stores the tables all the same: an SVD's signs, for one, can differ between machines.
    """

    kind: type[Environment]
    folder: Path | None = None
    built: dict[Any, Environment] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.kind.name

    @property
    def settings_type(self) -> type[Settings]:
        return typing.get_type_hints(self.kind)["settings"]

    def env(self, settings: Any = None) -> Environment:
        settings = settings or self.settings_type()
        if settings.signature() not in self.built:
            build = self.kind.outline if self.folder else self.kind.create
            tables = build(settings).replace(settings=None)
            if self.folder:
                path = self.folder / file_name(settings)
                tables = fill(tables, read_arrays(path), path)
            self.built[settings.signature()] = tables
        return self.built[settings.signature()].replace(settings=settings)

    def names(self, settings: Any = None) -> Names:
        catalogue = self.env(settings).catalogue
        items, users = ([str(n) for n in range(len(table))] for table in (catalogue.items, catalogue.users))
        return Names(items, [""] * len(items), users)

    def store(self, folder: Path, settings: list[Any]) -> None:
        for name, one in {file_name(one): one for one in settings}.items():
            write_arrays(folder / name, self.env(one).replace(settings=None))

    def require_same_items(self, settings: Any, other: Source, other_settings: Any) -> None:
        if other.name != self.name or not isinstance(other, Generated):
            raise UserError(
                f"This run learned the items of {self.name}, which are not those of {other.name}."
            )
        for name, _ in sorted(set(settings.signature()) - set(other_settings.signature())):
            raise UserError(
                f"env.{name} cannot change: it gives another world than the one this run learned."
            )


def file_name(settings: Settings) -> str:
    return hashlib.sha256(repr(settings.signature()).encode()).hexdigest()[:12] + ".npz"
