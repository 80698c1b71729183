"""The verbs that make or use a world without training in it."""

from collections.abc import Mapping
from pathlib import Path

import jax
import pandas as pd

from jaxrec.api.arguments import with_home
from jaxrec.api.run import RunLike
from jaxrec.core.config import Values, flatten, section
from jaxrec.core.errors import unknown
from jaxrec.core.outputs import FileOutput, FolderOutput
from jaxrec.data import DataSettings
from jaxrec.envs.protocol import Environment
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.runtime.verbs import verb
from jaxrec.store import lookup
from jaxrec.store.simulator import DESCRIPTION, TABLES, Simulator, fit_log
lazy from jaxrec.data.writing import write_log
lazy from jaxrec.serving.simulation import simulated_log

type Table = str | Path | pd.DataFrame


@verb()
def fit(
    data: Table,
    out: str | Path | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    users: Table | None = None,
    items: Table | None = None,
    settings: Values = None,
    force: bool = False,
) -> Simulator:
    """Fits a simulator to a log: "demo", a known name, a file, folder or archive, or a DataFrame.

    `users` and `items` are feature tables, and `settings` holds `data.*` and `model.*` keys.
    `force` replaces an earlier simulator at `out`.
    """
    values, known = flatten(settings or {}), DataSettings().flat("data") | ModelSettings().flat("model")
    for key in values.keys() - known.keys():
        raise unknown("setting", key, known)
    reading = DataSettings.build(section(values, "data"), "data")
    model = ModelSettings.build(section(values, "model"), "model")
    output = None if out is None else FolderOutput(out, "simulator", (DESCRIPTION, TABLES), force)
    data, users, items = map(with_home, (data, users, items))
    simulator = fit_log(data, reading, model, columns=columns, users=users, items=items)
    if output:
        with output.writing() as draft:
            simulator.save(draft)
    return simulator


@verb()
def environment(env: lookup.EnvLike = "demo", settings: Values = None) -> Environment:
    """The pure environment, for your own `jit`, `vmap` and `scan`. `settings` holds `env.*` keys."""
    source = lookup.find(with_home(env))
    return jax.device_put(source.env(lookup.env_settings(source, flatten(settings or {}))))


@verb()
def simulate(
    env: lookup.EnvLike = "demo",
    users: int = 1000,
    out: str | Path | None = None,
    *,
    policy: RunLike = "random",
    seed: int = 0,
    settings: Values = None,
    force: bool = False,
) -> pd.DataFrame | None:
    """Logs `users` sessions under a named policy or a run's, to a CSV or Parquet file or a DataFrame.

    It replaces an earlier simulated log that is unchanged, and any other file only with `force`.
    """
    output = None if out is None else FileOutput(out, "simulated log", force)
    source = lookup.find(with_home(env))
    chunks = simulated_log(source, flatten(settings or {}), users, with_home(policy), seed)
    if output is None:
        return pd.concat(chunks, ignore_index=True)
    with output.writing() as draft:
        write_log(chunks, draft)
    return None
