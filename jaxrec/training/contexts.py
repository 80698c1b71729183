"""Fits the features that learners name as their context, and keeps them in a run folder."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from jaxrec.agents.base import Agent, Contextual
from jaxrec.envs.protocol import Environment
from jaxrec.envs.source import Names, Source, file_name
from jaxrec.features import fit_features
from jaxrec.settings import Settings
from jaxrec.storage import fill, read_arrays, write_arrays


def context_names(agents: Iterable[Agent]) -> list[str]:
    return sorted({agent.context for agent in agents if isinstance(agent, Contextual) and agent.context})


def with_contexts(env: Environment, names: Iterable[str]) -> Environment:
    """`env` with these features in its catalogue. Missing ones are fitted on its training histories."""
    contexts, items = dict(env.catalogue.contexts), len(env.catalogue.items)
    for name in set(names) - contexts.keys():
        contexts[name] = jax.tree.map(jnp.asarray, fit_features(name, env.training_histories(), items))
    return env.replace(catalogue=env.catalogue.replace(contexts=contexts))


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
