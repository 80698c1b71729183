"""The verbs that make or use a world without training in it."""

from collections.abc import Mapping
from pathlib import Path

import jax
import pandas as pd

from jaxrec.api.run import RunLike
from jaxrec.core.config import Values, flatten, section
from jaxrec.core.errors import unknown
from jaxrec.core.files import require_new
from jaxrec.data import DataSettings
from jaxrec.envs.protocol import Environment
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.store import lookup
from jaxrec.store.simulator import Simulator, fit_log
lazy from jaxrec.data.writing import write_log
lazy from jaxrec.serving.simulation import simulated_log

type Table = str | Path | pd.DataFrame


def fit(
    data: Table,
    out: str | Path | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    users: Table | None = None,
    items: Table | None = None,
    settings: Values = None,
) -> Simulator:
    """Fits a simulator to a log: "demo", a known name, a file, folder or archive, or a DataFrame.

    `users` and `items` are feature tables, and `settings` holds `data.*` and `model.*` keys.
    """
    values, known = flatten(settings or {}), DataSettings().flat("data") | ModelSettings().flat("model")
    for key in values.keys() - known.keys():
        raise unknown("setting", key, known)
    reading = DataSettings.build(section(values, "data"), "data")
    model = ModelSettings.build(section(values, "model"), "model")
    if out is not None:
        require_new(Path(out))
    simulator = fit_log(data, reading, model, columns=columns, users=users, items=items)
    if out is not None:
        simulator.save(out)
    return simulator


def environment(env: lookup.EnvLike = "demo", settings: Values = None) -> Environment:
    """The pure environment, for your own `jit`, `vmap` and `scan`. `settings` holds `env.*` keys."""
    source = lookup.find(env)
    return jax.device_put(source.env(lookup.env_settings(source, flatten(settings or {}))))


def simulate(
    env: lookup.EnvLike = "demo",
    users: int = 1000,
    out: str | Path | None = None,
    *,
    policy: RunLike = "random",
    seed: int = 0,
    settings: Values = None,
) -> pd.DataFrame | None:
    """Logs `users` sessions under a named policy or a run's, to a CSV or Parquet file or a DataFrame."""
    chunks = simulated_log(lookup.find(env), flatten(settings or {}), users, policy, seed)
    if out is None:
        return pd.concat(chunks, ignore_index=True)
    write_log(chunks, Path(out))
    return None
