"""The host's side of a world: building it from settings, and keeping its tables in a run folder."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from jaxrec.core.catalogue import Names
from jaxrec.core.errors import UserError
from jaxrec.core.settings import Settings
from jaxrec.envs import Environment, Wrapper
from jaxrec.store.formats import read_arrays, read_json, write_arrays, write_json


@dataclasses.dataclass(frozen=True)
class TableFolder:
    """A run's `environment` folder. The run records which tables belong to which settings."""

    path: Path
    contents: Callable[[], Mapping[str, Settings]]
    """Gives each name, with settings that its tables serve. Building those needs the world's class first."""

    def name(self, settings: Settings, must_match: type[Settings]) -> str | None:
        """The tables for the most similar settings that agree on the static fields of `must_match`."""
        wanted, essential = set(settings.signature()), _essential(settings, must_match)
        agreement = {name: wanted & set(stored.signature()) for name, stored in self.contents().items()}
        fitting = [name for name, shared in agreement.items() if essential <= shared]
        return max(fitting, key=lambda name: len(agreement[name]), default=None)


class Source(Protocol):
    """A fitted `Simulator`, a `Generated` world, or either of them `Wrapped`."""

    @property
    def name(self) -> str: ...

    @property
    def settings_type(self) -> type[Settings]: ...

    def env(self, settings: Any = None) -> Environment:
        """The pure world, with default settings unless given."""

    def store(self, folder: TableFolder) -> None:
        """Writes all that is needed to rebuild the world under each of the folder's settings."""

    def require_same_items(self, settings: Any, other: Source, other_settings: Any) -> None:
        """Refuses an unwrapped world in which a policy trained here would mean nothing."""


@dataclasses.dataclass
class Generated:
    """A world whose tables come from its settings, such as RecoGym.

    A run stores the tables all the same: an SVD's signs, for one, can differ between machines.
    """

    kind: type[Environment]
    folder: TableFolder | None = None
    built: dict[Any, Environment] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.kind.name

    @property
    def settings_type(self) -> type[Settings]:
        return self.kind.settings_type()

    def env(self, settings: Any = None) -> Environment:
        settings = settings or self.settings_type()
        own = _narrowed(settings, self.settings_type)
        if own.signature() not in self.built:
            tables = self._read(self.folder, own) if self.folder else self.kind.create(own)
            self.built[own.signature()] = tables
        return self.built[own.signature()].replace(settings=settings)

    def store(self, folder: TableFolder) -> None:
        for name, settings in folder.contents().items():
            env = self.env(settings)
            write_arrays(folder.path / f"{name}.npz", env.replace(settings=None))
            if env.catalogue.names:
                write_json(folder.path / f"ids-{name}.json", dataclasses.asdict(env.catalogue.names))

    def require_same_items(self, settings: Any, other: Source, other_settings: Any) -> None:
        if other.name != self.name or not isinstance(other, Generated):
            raise UserError(
                f"This run learned the items of {self.name}, which are not those of {other.name}."
            )
        for name, _ in sorted(_essential(settings, self.settings_type) - set(other_settings.signature())):
            raise UserError(
                f"env.{name} cannot change: it gives another world than the one this run learned."
            )

    def _read(self, folder: TableFolder, settings: Settings) -> Environment:
        # An inherited `outline` knows nothing of the tables that a subclass's own `create` builds.
        nearest = next(vars(base) for base in self.kind.__mro__ if vars(base).keys() & {"create", "outline"})
        like = (self.kind.outline if "outline" in nearest else self.kind.create)(settings)
        name = folder.name(settings, self.settings_type)
        env = read_arrays(folder.path / f"{name}.npz").fill(like.replace(settings=None))
        if (ids := folder.path / f"ids-{name}.json").exists():
            env = env.replace(catalogue=env.catalogue.replace(names=Names(**read_json(ids))))
        return env


@dataclasses.dataclass
class Wrapped:
    """Another source's world inside a `Wrapper`."""

    kind: type[Wrapper]
    inner: Source
    folder: TableFolder | None = None
    tables: dict[Any, dict] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.kind.name}:{self.inner.name}"

    @property
    def settings_type(self) -> type[Settings]:
        return _joined(self.kind.settings_type(), self.inner.settings_type)  # type: ignore[arg-type]

    def env(self, settings: Any = None) -> Environment:
        settings = settings or self.settings_type()
        return self.kind.around(self.inner.env(settings), **self._tables(settings))

    def store(self, folder: TableFolder) -> None:
        self.inner.store(folder)
        for name, settings in folder.contents().items():
            write_arrays(self._path(folder, name), self._tables(settings))

    def require_same_items(self, settings: Any, other: Source, other_settings: Any) -> None:
        self.inner.require_same_items(settings, other, other_settings)

    def _tables(self, settings: Settings) -> dict[str, Any]:
        if settings.signature() not in self.tables:
            if self.folder and (name := self.folder.name(settings, self.kind.settings_type())):
                found = read_arrays(self._path(self.folder, name)).nested()
            else:
                found = self.kind.tables(self.inner.env(settings))
            self.tables[settings.signature()] = found
        return self.tables[settings.signature()]

    def _path(self, folder: TableFolder, name: str) -> Path:
        return folder.path / f"wrapper-{len(unwrapped(self)[1])}-{name}.npz"


def unwrapped(source: Source) -> tuple[Source, list[str]]:
    """The innermost source, and the names of the wrappers around it, outermost first."""
    if not isinstance(source, Wrapped):
        return source, []
    inner, names = unwrapped(source.inner)
    return inner, [source.kind.name, *names]


@functools.cache
def _joined(outer: type[Settings], inner: type[Settings]) -> type[Settings]:
    """The settings of a wrapper and of its world as one class, which both can read."""
    if issubclass(inner, outer) or issubclass(outer, inner):
        return inner if issubclass(inner, outer) else outer
    for name in sorted(outer.kinds().keys() & inner.kinds().keys()):
        raise UserError(f"The wrapper and its world both have a setting env.{name}. Rename the wrapper's.")

    def check(self: Any) -> None:
        outer.check(self)
        inner.check(self)

    members = {
        "structural": outer.structural + inner.structural,
        "check": check,
        "__module__": outer.__module__,
    }
    return type(outer.__name__, (outer, inner), members)


def _essential(settings: Settings, kind: type[Settings]) -> set[tuple[str, Any]]:
    """The values among those of `kind` that make a world the one that a policy learned."""
    return {pair for pair in _narrowed(settings, kind).signature() if pair[0] not in kind.changeable}


def _narrowed(settings: Settings, kind: type[Settings]) -> Settings:
    """The part of a wrapped world's settings that the class `kind` has."""
    return kind(**{name: getattr(settings, name) for name in kind.kinds()})
