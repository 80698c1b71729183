"""The verbs that train."""

import contextlib
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxrec.agents import AGENTS, Agent
from jaxrec.api.run import Run, RunLike, load
from jaxrec.core.config import Values, merge, read_config
from jaxrec.core.errors import UserError
from jaxrec.core.files import require_new, staged
from jaxrec.runtime import cluster
from jaxrec.store import lookup
from jaxrec.store.folder import RunFolder
from jaxrec.sweeps import runner, watchers
from jaxrec.sweeps.capacity import plan_waves
from jaxrec.sweeps.planning import make_plan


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


def _draw_curve(run: Run) -> None:
    with staged(run.path / "curve.png") as draft:
        run.plot().savefig(draft)


def _agent_values(agent: str | type[Agent] | Agent | None) -> dict[str, Any]:
    if agent is None or isinstance(agent, str):
        return {"agent": agent} if agent else {}
    if AGENTS.get(getattr(agent, "name", "")) is not (agent if isinstance(agent, type) else type(agent)):
        raise UserError("Give your learner a `name` that no later class takes: a run stores only the name.")
    return {"agent": agent.name} | (agent.flat("agent") if isinstance(agent, Agent) else {})
