"""Finds the environment that a user names."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

import jaxrec.envs.recogym  # noqa: F401  (registers its name)
from jaxrec import __version__
from jaxrec.core.config import section
from jaxrec.core.errors import UserError, unknown
from jaxrec.core.files import cache_folder
from jaxrec.core.settings import Settings
from jaxrec.envs.protocol import ENVIRONMENTS, Environment
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.store.simulator import DESCRIPTION, Simulator, fit_log
from jaxrec.store.source import Generated, Source
lazy from jaxrec.data import DataSettings

EnvLike = str | Path | Simulator | type[Environment]


def find(env: EnvLike) -> Source:
    """`demo`, a registered name such as `recogym`, a simulator or its folder, or an environment class."""
    if isinstance(env, Simulator):
        return env
    if isinstance(env, type):
        if ENVIRONMENTS.get(getattr(env, "name", "")) is not env:
            raise UserError(
                "Give your environment a `name` of its own: a run stores the name, never the code."
            )
        return Generated(env)
    if not isinstance(env, str | Path):
        raise UserError(
            f"env must be a name, folder, Simulator or environment class, not a {type(env).__name__}."
        )
    if env == "demo":
        return demo()
    if env in ENVIRONMENTS:
        return Generated(ENVIRONMENTS[str(env)])
    if not Path(env).exists():
        raise UserError(
            f"There is no environment {str(env)!r}. Name a folder, or: demo, {', '.join(ENVIRONMENTS)}."
        )
    return Simulator.open(Path(env))


def stored(folder: Path, name: str) -> Source:
    """The environment that `Source.store` wrote to `folder`."""
    if (folder / DESCRIPTION).exists() or (folder / "tables.npz").exists():
        return Simulator.open(folder)
    if name not in ENVIRONMENTS:
        raise UserError(
            f"This run needs the environment {name!r}. Import its module first, or pass --plugin."
        )
    return Generated(ENVIRONMENTS[name], folder)


def env_settings(source: Source, values: Mapping[str, Any]) -> Settings:
    """Checks dotted `values` where only `env.*` keys belong."""
    known = source.settings_type().flat("env")
    for key in values.keys() - known.keys():
        raise unknown("setting", key, known)
    return source.settings_type.build(section(values, "env"), "env")


def demo() -> Simulator:
    """The simulator of the generated log, fitted on first use and then cached."""
    recipe = hashlib.sha256(repr((__version__, ModelSettings())).encode()).hexdigest()[:12]
    folder = cache_folder() / f"demo-{recipe}"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock")).acquire()
    except OSError as error:
        raise UserError(
            f"Cannot use the cache {folder.parent}: {error.strerror}. Set JAXREC_CACHE."
        ) from error
    with lock:
        if not folder.exists():
            fit_log("demo", DataSettings(), ModelSettings()).save(folder)
    return Simulator.open(folder)
