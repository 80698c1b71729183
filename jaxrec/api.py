"""The verbs. The command line has the same ones."""

import contextlib
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import jax
import pandas as pd
from rich.console import Console

from jaxrec.agents import AGENTS, Agent
from jaxrec.config import flatten, merge, read_config, section
from jaxrec.data import DataSettings, load_dataset
from jaxrec.envs import lookup
from jaxrec.envs.protocol import Environment
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.envs.slate.simulator import Simulator
from jaxrec.errors import UserError, unknown
from jaxrec.evaluation.snapshots import Checkpoint
from jaxrec.files import require_new, staged
from jaxrec.run import Run
from jaxrec.training import cluster, devices, runner, watchers
from jaxrec.training.capacity import plan_waves
from jaxrec.training.folder import RunFolder
from jaxrec.training.plan import make_plan

Table: TypeAlias = str | Path | pd.DataFrame
Values = Mapping[str, Any] | None
RunLike = str | Path | Run

devices.prepare()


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
    dataset = load_dataset(data, reading, columns=columns, users=users, items=items)
    with Console(stderr=True).status("fitting") as status:
        simulator = Simulator.fit(dataset, model, status.update)
    simulator.settings.update(reading.replace(url="").flat("data"))  # a URL may hold a password
    if out is not None:
        simulator.save(out)
    return simulator


def sweep(
    env: lookup.EnvLike | None = None,
    agent: str | type[Agent] | Agent | None = None,
    *,
    grid: Mapping[str, Sequence] | None = None,
    random: Values = None,
    samples: int | None = None,
    td: str | None = None,
    seeds: int | None = None,
    iterations: int | None = None,
    sessions: int | None = None,
    batch: int | None = None,
    settings: Values = None,
    config: str | Path | None = None,
    out: str | Path | None = None,
    callback: runner.Callback | None = None,
    progress: bool = True,
) -> Run:
    """Trains every seed of every combination of `grid`, each with `samples` draws from `random`.

    Arguments override `settings` (dotted keys), which override the TOML file `config`.
    `callback` gets a `Progress` after each chunk.
    """
    flags = {"env": env, "td": td, "samples": samples, "grid": grid, "random": random}
    flags |= {"seeds": seeds, "iterations": iterations, "sessions": sessions, "batch": batch}
    given = {key: value for key, value in flags.items() if value is not None}
    defaults = {"env": "demo", "agent": "hac"}
    values, search = merge(defaults, read_config(config), _agent_values(agent), settings or {}, given)

    (now,) = cluster.agree(int(time.time()))
    name = "sweep" if search.grid or search.random else values["agent"]
    path = Path(out or f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S', time.localtime(now))}")
    require_new(path, f"Continue it with `jaxrec train --resume {path}`, or choose another folder.")
    source = lookup.find(values.pop("env"))
    plan = make_plan(source, values, *search)
    watchers.require_tensorboard(plan.settings)
    cluster.on_leader(lambda: RunFolder.create(path, source, plan, *plan_waves(plan, source, path)))
    return resume(path, callback=callback, progress=progress)


def train(
    env: lookup.EnvLike | None = None, agent: str | type[Agent] | Agent | None = None, **options: Any
) -> Run:
    """Trains several seeds of one setting. It takes the arguments of `sweep`, or `resume=RUN`."""
    if (run := options.pop("resume", None)) is None:
        return sweep(env, agent, **options)
    given: dict[str, Any] = {
        key: value
        for key, value in (options | {"env": env, "agent": agent}).items()
        if value not in (None, {})
    }
    if fixed := sorted(given.keys() - {"iterations", "callback", "progress"}):
        raise UserError(f"On resuming, only iterations can change. Leave out: {', '.join(fixed)}.")
    return resume(run, **given)


def resume(
    run: RunLike,
    iterations: int | None = None,
    *,
    callback: runner.Callback | None = None,
    progress: bool = True,
) -> Run:
    """Continues a run or sweep from its last checkpoint, to `iterations` in all if that is given."""
    path = load(run).path
    with contextlib.ExitStack() as stack:
        cluster.on_leader(lambda: stack.enter_context(RunFolder(path).writing()))
        if iterations is not None:
            cluster.on_leader(lambda: RunFolder(path).extend(iterations))
        folder, callbacks = RunFolder(path), [callback] if callback else []
        if progress and cluster.is_leader():
            callbacks.append(stack.enter_context(watchers.progress_bar()))
        if watchers.require_tensorboard(folder.plan.settings):
            callbacks.append(stack.enter_context(watchers.tensorboard_writer(path / "tensorboard")))
        runner.complete(folder, callbacks)
        finished = Run(path)
        cluster.on_leader(lambda: _draw_curve(finished))
    for row in finished.results.query("status == 'failed'").itertuples():
        warnings.warn(
            f"Run {row.run} (seed {row.seed}) failed at iteration {row.failed_at:.0f}: it turned NaN.",
            stacklevel=2,
        )
    return finished


def load(run: RunLike) -> Run:
    """Opens a run folder. Nothing in it is executed."""
    return run if isinstance(run, Run) else Run(run)


def evaluate(
    run: RunLike,
    env: lookup.EnvLike | None = None,
    checkpoint: Checkpoint = "latest",
    settings: Values = None,
) -> pd.DataFrame:
    """See `Run.evaluate`."""
    return load(run).evaluate(env, checkpoint, settings)


def report(runs: RunLike | Iterable[RunLike], out: str | Path) -> None:
    """Writes an HTML report, or the comparison table alone for a .md, .csv or .tex file."""
    from jaxrec.reporting.report import write_report

    write_report([load(run) for run in ([runs] if isinstance(runs, RunLike) else runs)], Path(out))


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
    from jaxrec.envs.logfile import write_log
    from jaxrec.simulation import simulated_log

    chunks = simulated_log(lookup.find(env), flatten(settings or {}), users, policy, seed)
    if out is None:
        return pd.concat(chunks, ignore_index=True)
    write_log(chunks, Path(out))
    return None


def _draw_curve(run: Run) -> None:
    with staged(run.path / "curve.png") as draft:
        run.plot().savefig(draft)


def _agent_values(agent: str | type[Agent] | Agent | None) -> dict[str, Any]:
    if agent is None or isinstance(agent, str):
        return {"agent": agent} if agent else {}
    if AGENTS.get(getattr(agent, "name", "")) is not (agent if isinstance(agent, type) else type(agent)):
        raise UserError("Give your learner a `name` that no later class takes: a run stores only the name.")
    return {"agent": agent.name} | (agent.flat("agent") if isinstance(agent, Agent) else {})
