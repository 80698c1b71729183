"""The verbs that train."""

import contextlib
import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxrec.agents import AGENTS, Agent
from jaxrec.api.run import Run, RunLike, load
from jaxrec.core.config import Search, Values, merge, read_config, read_preset
from jaxrec.core.errors import UserError
from jaxrec.core.files import staged, user_path, with_home
from jaxrec.runtime import cluster
from jaxrec.runtime.verbs import verb
from jaxrec.store import lookup
from jaxrec.store.folder import RunFolder
from jaxrec.sweeps import runner, watchers
from jaxrec.sweeps.capacity import plan_waves
from jaxrec.sweeps.effects import without_idle_settings
from jaxrec.sweeps.planning import make_plan


@verb()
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
    force: bool = False,
    callback: runner.Callback | None = None,
    progress: bool = True,
) -> Run:
    """Trains every seed of every combination of `grid`, each with `samples` draws from `random`.

    Arguments override `settings` (dotted keys), which override the TOML file `config`.
    `callback` gets a `Progress` after each chunk. `force` replaces an earlier run at `out`.
    """
    flags = {
        "env": env,
        "agent": _agent_name(agent),
        "td": td,
        "samples": samples,
        "grid": grid,
        "random": random,
    }
    flags |= {"seeds": seeds, "iterations": iterations, "sessions": sessions, "batch": batch}
    given = {key: value for key, value in flags.items() if value is not None}
    from_file = read_config(with_home(config))
    own = _instance_values(agent, merge(from_file)[1])
    values, search = merge(read_preset("default"), from_file, own, settings or {}, given)
    if "run.log" in values:
        values["run.log"] = with_home(values["run.log"])

    (now,) = cluster.agree(int(time.time()))
    name = "sweep" if search.grid or search.random else values["agent"]
    path = user_path(out or f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S', time.localtime(now))}")
    output = RunFolder.output(path, force)
    source = lookup.find(with_home(values.pop("env", None)))
    plan = without_idle_settings(make_plan(source, values, *search), source, values.keys() - own.keys())
    watchers.require_tensorboard(plan.settings)
    cluster.on_main_process(lambda: RunFolder.create(output, source, plan, *plan_waves(plan, source, path)))
    return resume(path, callback=callback, progress=progress)


def train(
    env: lookup.EnvLike | None = None, agent: str | type[Agent] | Agent | None = None, **options: Any
) -> Run:
    """Trains several seeds of one setting. It takes the arguments of `sweep`, or `resume=RUN`."""
    if (run := options.pop("resume", None)) is None:
        return sweep(env, agent, **options)
    options["force"] = options.get("force") or None  # False is its default, so it counts as not given
    given: dict[str, Any] = {
        key: value
        for key, value in (options | {"env": env, "agent": agent}).items()
        if value not in (None, {})
    }
    if fixed := sorted(given.keys() - {"iterations", "callback", "progress"}):
        raise UserError(f"On resuming, only iterations can change. Leave out: {', '.join(fixed)}.")
    return resume(run, **given)


@verb()
def resume(
    run: RunLike,
    iterations: int | None = None,
    *,
    callback: runner.Callback | None = None,
    progress: bool = True,
) -> Run:
    """Continues a run or sweep from its last checkpoint, to `iterations` in all if that is given."""
    opened = load(run)
    path = opened.folder.path  # absolute, so a change of working folder cannot send the writes elsewhere
    with contextlib.ExitStack() as stack:
        cluster.on_main_process(lambda: stack.enter_context(RunFolder(path).writing()))
        if iterations is not None:
            cluster.on_main_process(lambda: RunFolder(path).extend(iterations))
        folder, callbacks = RunFolder(path), [watchers.users_own(callback)] if callback else []
        if progress and cluster.is_main_process():
            callbacks.append(stack.enter_context(watchers.progress_bar()))
        if watchers.require_tensorboard(folder.plan.settings):
            callbacks.append(stack.enter_context(watchers.tensorboard_writer(path / "tensorboard")))
        runner.complete(folder, callbacks)
        finished = Run(opened.path if opened.path.resolve() == path else path)
        cluster.on_main_process(lambda: _draw_curve(finished))
    for row in finished.results.query("status == 'failed'").itertuples():
        warnings.warn(
            f"Run {row.run} (seed {row.seed}) failed at iteration {row.failed_at:.0f}: it turned NaN.",
            stacklevel=2,
        )
    return finished


def _draw_curve(run: Run) -> None:
    with staged(run.folder.path / "curve.png") as draft:
        run.plot().savefig(draft)


def _agent_name(agent: str | type[Agent] | Agent | None) -> str | None:
    if agent is None or isinstance(agent, str):
        return agent or None
    if AGENTS.get(getattr(agent, "name", "")) is not (agent if isinstance(agent, type) else type(agent)):
        raise UserError("Give your learner a `name` that no later class takes: a run stores only the name.")
    return agent.name


def _instance_values(agent: Any, from_file: Search) -> dict[str, Any]:
    """The settings of a learner that is given as an object. Its mere defaults do not undo a file's search."""
    if not isinstance(agent, Agent):
        return {}
    defaults, swept = type(agent)().flat("agent"), from_file.grid | from_file.random
    return {
        key: value for key, value in agent.flat("agent").items() if key not in swept or value != defaults[key]
    }
