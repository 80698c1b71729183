"""Keeps the features that learners name as their context in a run folder."""

from typing import Any

from jaxrec.core.settings import Settings
from jaxrec.envs import Environment
from jaxrec.store.formats import read_arrays, write_arrays
from jaxrec.store.source import Source, TableFolder
from jaxrec.training.contexts import with_contexts


def store_contexts(source: Source, folder: TableFolder, contexts: list[str]) -> None:
    """Fits the features named `contexts` in each of the folder's worlds, and writes them."""
    for name, settings in folder.contents().items() if contexts else []:
        fitted = with_contexts(source.env(settings), contexts).catalogue.contexts
        write_arrays(folder.path / f"contexts-{name}.npz", fitted)


def read_contexts(env: Environment, folder: TableFolder, contexts: list[str]) -> dict[str, Any]:
    """The features stored for `env`. A new fit, which may differ, gives only their structure."""
    if not contexts:
        return env.catalogue.contexts
    stored = read_arrays(folder.path / f"contexts-{folder.name(env.settings, Settings)}.npz")
    return stored.fill(with_contexts(env, contexts).catalogue.contexts)
