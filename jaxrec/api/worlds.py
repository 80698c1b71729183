"""The verbs that make or use a world without training in it."""

from collections.abc import Mapping
from pathlib import Path

import jax
import pandas as pd

from jaxrec.api.run import Run, RunLike, load
from jaxrec.core.config import Values, flatten, hides, section
from jaxrec.core.errors import UserError, unknown
from jaxrec.core.files import with_home
from jaxrec.core.outputs import FileOutput
from jaxrec.core.settings import Settings
from jaxrec.data import DataSettings
from jaxrec.envs.protocol import Environment
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.runtime.verbs import verb
from jaxrec.serving.policy import Policy
from jaxrec.store import lookup
from jaxrec.store.folder import MANIFEST
from jaxrec.store.simulator import Simulator, fit_log
from jaxrec.store.source import Source, unwrapped
lazy from jaxrec.data.writing import write_log
lazy from jaxrec.serving.simulation import named_policies, simulated_log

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
    if out is not None:
        Simulator.output(out, force)  # refuses a taken place before the work
    data, users, items = map(with_home, (data, users, items))
    simulator = fit_log(data, reading, model, columns=columns, users=users, items=items)
    if out is not None:
        simulator.save(out, force)
    return simulator


@verb()
def environment(env: lookup.EnvLike | None = None, settings: Values = None) -> Environment:
    """The pure environment, for your own `jit`, `vmap` and `scan`. `settings` holds `env.*` keys."""
    source = lookup.find(with_home(env))
    return jax.device_put(source.env(lookup.env_settings(source, flatten(settings or {}))))


@verb()
def simulate(
    env: lookup.EnvLike | None = None,
    users: int = 1000,
    out: str | Path | None = None,
    *,
    policy: RunLike | None = None,
    seed: int = 0,
    settings: Values = None,
    force: bool = False,
) -> pd.DataFrame | None:
    """Logs `users` sessions under a named policy (default: random) or a run's, to
    a CSV or Parquet file or a DataFrame.

    It replaces an earlier simulated log that is unchanged, and any other file only with `force`.
    """
    output = None if out is None else FileOutput(out, "simulated log", force)
    source = lookup.find(with_home(env))
    world = lookup.env_settings(source, flatten(settings or {}))
    chunks = simulated_log(source.env(world), users, _policy(with_home(policy), source, world), seed)
    if output is None:
        return pd.concat(chunks, ignore_index=True)
    with output.writing() as draft:
        write_log(chunks, draft)
    return None


def _policy(policy: RunLike | None, source: Source, world: Settings) -> str | Policy:
    """A name as it is, or the best policy of a run that fits this world."""
    if policy is None:
        return "random"
    names = named_policies()
    if (
        isinstance(policy, str)
        and policy in names
        and not hides(policy, Path(policy, MANIFEST).is_file(), names)
    ):
        return policy
    if not isinstance(policy, Run) and not Path(policy).exists():
        raise UserError(
            f"There is no policy {str(policy)!r}. Name a run's folder, or one of: {', '.join(names)}."
        )
    run = load(policy)
    trained = run.folder.plan.point(run.top_run())
    run.folder.source.require_same_items(trained.env, unwrapped(source)[0], world)
    return run.policy()
