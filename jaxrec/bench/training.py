"""Times the same programs that `train` runs."""

import statistics
import time
import warnings
from collections.abc import Mapping
from typing import Any

import jax
from jax import Array

from jaxrec.bench.generated import generated_simulator
from jaxrec.bench.measure import measured
from jaxrec.core.config import flatten, read_preset
from jaxrec.core.errors import UserError
from jaxrec.runtime import devices
from jaxrec.store import lookup
from jaxrec.store.simulator import simulator_of
from jaxrec.store.source import Source
from jaxrec.sweeps.batched import BatchedRuns
from jaxrec.sweeps.capacity import Footprint, runs_at_once
from jaxrec.sweeps.planning import make_plan
from jaxrec.training.loop import Loop, TrainState

REPEATS = 3


def paper_shape(source: Source) -> dict[str, Any]:
    """The settings of `--config paper`, less the slate simulator's rules in any other world."""
    fitted = simulator_of(source) is not None
    return {key: value for key, value in read_preset("paper").items() if fitted or not key.startswith("env.")}


def time_training(case: Mapping[str, Any], iterations: int | None = None) -> dict[str, Any]:
    """The median of REPEATS timings, each of `iterations` or of about a second."""
    if iterations is not None and iterations < 1:
        raise UserError("iterations must be at least 1.")
    devices.prepare()
    values: dict[str, Any] = {"agent": "hac", "run.seeds": 1} | flatten(case)
    sizes = {key: values.pop(key) for key in ("items", "history") if key in values}
    env = values.pop("env", None)
    source = generated_simulator(**sizes) if sizes or env is None else lookup.find(env)
    learn = values.pop("learn", True)
    with warnings.catch_warnings(action="ignore"):  # not every learner has critics and a replay
        plan = make_plan(source, paper_shape(source) | values, {}, {}, 1)
    point, seeds = plan.points[0], len(plan)
    loop = point.loop(source.env(point.env))
    runs_at_once(Footprint.of(loop), 0)  # refuses what cannot fit

    with measured() as used:
        batched = BatchedRuns(loop.env, [point] * seeds, range(seeds), loop.log)
        states, at = batched.init(), 0

        def each(count: int) -> float:
            nonlocal states, at
            started = time.perf_counter()
            if learn:
                states = batched.advance(states, at, at + count)
            else:
                jax.block_until_ready(batched.call(_only_act, states, count))
            at += count
            return (time.perf_counter() - started) / count

        def lasting(seconds: float, pace: float) -> int:
            return max(1, round(seconds / pace / batched.stride)) * batched.stride

        each(batched.stride)
        count = iterations or lasting(1, each(lasting(0.2, each(batched.stride))))
        seconds = statistics.median(each(count) for _ in range(REPEATS))

    return {
        "case": " ".join(
            f"{key.split('.')[-1]}={value}"
            for key, value in case.items()
            if key != "env" or value == "recogym"
        ),
        "ms_per_iteration": 1e3 * seconds,
        "seed_iterations_per_s": seeds / seconds,
        "steps_per_s": seeds * point.run.sessions * ((learn and point.agent.memory().rollout) or 1) / seconds,
        "compile_s": sum(batched.seconds.values()),
        "peak_gb": used["peak_gb"],
    }


def _only_act(loop: Loop, _: Array, state: TrainState, count: Array) -> Any:
    def step(number: Array, sessions: Any) -> Any:
        return loop.interact(state.key_at(number), state.learner, sessions)[0]

    return jax.lax.fori_loop(0, count, step, state.sessions)
