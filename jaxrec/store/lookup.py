"""Finds the environment that a user names."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from jaxrec.core.config import hides, section
from jaxrec.core.errors import UserError, unknown
from jaxrec.core.files import cache_folder, with_home
from jaxrec.core.settings import Settings
from jaxrec.core.version import __version__
from jaxrec.envs import coat, recogym, recsim, sardine  # noqa: F401  (they register their names)
from jaxrec.envs.protocol import ENVIRONMENTS, Environment
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.envs.wrappers import WRAPPERS
from jaxrec.store.formats import FORMAT
from jaxrec.store.simulator import DESCRIPTION, TABLES, Simulator, fit_log
from jaxrec.store.source import Generated, Source, TableFolder, Wrapped
lazy from jaxrec.data import DataSettings

type EnvLike = str | Path | Simulator | type[Environment] | Wrapped
DEMO = "demo"


def find(env: EnvLike | None) -> Source:
    """A simulator or its folder, a world's name or class, or `WRAPPER:WORLD`. None is the demo."""
    if isinstance(env, Simulator | Wrapped):
        return env
    if isinstance(env, type):
        if ENVIRONMENTS.get(getattr(env, "name", "")) is not env:
            raise UserError(
                "Give your environment a `name` of its own: a run stores the name, never the code."
            )
        return Generated(env)
    if env is None:
        return demo()
    if not isinstance(env, str | Path):
        raise UserError(
            f"env must be a name, folder, Simulator or environment class, not a {type(env).__name__}."
        )
    if isinstance(env, str) and not hides(env, Path(env, DESCRIPTION).is_file(), [DEMO, *ENVIRONMENTS]):
        if env == DEMO:
            return demo()
        if env in ENVIRONMENTS:
            return Generated(ENVIRONMENTS[env])
        wrapper, colon, inner = env.partition(":")
        if colon and wrapper in WRAPPERS:
            return Wrapped(WRAPPERS[wrapper], find(with_home(inner)))
    if not Path(env).exists():
        names = ", ".join([DEMO, *ENVIRONMENTS])
        wrappers = f" Before either, {' or '.join(f'{name}:' for name in WRAPPERS)} wraps it." * bool(
            WRAPPERS
        )
        raise UserError(f"There is no environment {str(env)!r}. Name a folder, or: {names}.{wrappers}")
    return Simulator.open(Path(env))


def stored(folder: TableFolder, name: str, wrappers: list[str]) -> Source:
    """The world that `Source.store` wrote to `folder`."""

    def registered(registry: dict[str, Any], kind: str, name: str) -> Any:
        if name not in registry:
            raise UserError(f"This run needs the {kind} {name!r}. Import its module first, or pass --plugin.")
        return registry[name]

    path = folder.path
    source: Source
    if (path / DESCRIPTION).exists() or (path / TABLES).exists():
        source = Simulator.open(path)
    else:
        source = Generated(
            registered(ENVIRONMENTS, "environment", name.split(":", len(wrappers))[-1]), folder
        )
    for wrapper in reversed(wrappers):
        source = Wrapped(registered(WRAPPERS, "wrapper", wrapper), source, folder)
    return source


def env_settings(source: Source, values: Mapping[str, Any]) -> Settings:
    """Checks dotted `values` where only `env.*` keys belong."""
    known = source.settings_type().flat("env")
    for key in values.keys() - known.keys():
        raise unknown("setting", key, known)
    return source.settings_type.build(section(values, "env"), "env")


def demo() -> Simulator:
    """The simulator of the generated log, fitted on first use and then cached."""
    recipe = hashlib.sha256(repr((__version__, FORMAT, ModelSettings())).encode()).hexdigest()[:12]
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
