"""Keeps the features that learners name as their context in a run folder."""

import dataclasses
from pathlib import Path
from typing import Any

from jaxrec.core.settings import Settings
from jaxrec.envs.protocol import Environment
from jaxrec.store.formats import fill, read_arrays, write_arrays
from jaxrec.store.source import Names, Source, file_name
from jaxrec.training.contexts import with_contexts


@dataclasses.dataclass
class WithContexts:
    """A source whose catalogues hold fitted features: those stored in `folder`, if there is one."""

    source: Source
    contexts: list[str]
    folder: Path | None = None
    fitted: dict[Any, dict] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def settings_type(self) -> type[Settings]:
        return self.source.settings_type

    def env(self, settings: Any = None) -> Environment:
        env = self.source.env(settings)
        if env.settings.signature() not in self.fitted:
            fitted = with_contexts(env, self.contexts).catalogue.contexts
            # Evaluation may ask for settings that no run trained under. No policy reads those features.
            if self.folder and (path := self.folder / _stored(env.settings)).exists():
                fitted = fill(fitted, read_arrays(path), path)
            self.fitted[env.settings.signature()] = fitted
        return env.replace(catalogue=env.catalogue.replace(contexts=self.fitted[env.settings.signature()]))

    def names(self, settings: Any = None) -> Names:
        return self.source.names(settings)

    def store(self, folder: Path, settings: list[Any]) -> None:
        self.source.store(folder, settings)
        for name, one in {_stored(one): one for one in settings}.items():
            write_arrays(folder / name, self.env(one).catalogue.contexts)

    def require_same_items(self, settings: Any, other: Source, other_settings: Any) -> None:
        plain = other.source if isinstance(other, WithContexts) else other
        self.source.require_same_items(settings, plain, other_settings)


def _stored(settings: Settings) -> str:
    return f"contexts-{file_name(settings)}"
