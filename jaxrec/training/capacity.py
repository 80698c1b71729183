"""Works out, before compiling, how many runs fit in memory and whether their checkpoints fit on disk."""

import math
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import psutil
from jax.extend.core import Jaxpr, jaxprs_in_params

from jaxrec.envs.source import Source
from jaxrec.errors import UserError
from jaxrec.training.loop import Loop
from jaxrec.training.plan import Plan

GB = 1e9
HOST_COPIES = 3  # of a wave's state while it is saved: the live one, the gathered one and Orbax's
HOST_SHARE = 4 * GB  # larger waves gain nothing on a CPU
LIVE_SHARE = 0.25  # of an iteration's intermediate arrays; the rest are fused away or share a buffer


class Footprint(NamedTuple):
    """Bytes for one run."""

    state: float
    replay: float
    policy: float
    working: float

    @classmethod
    def of(cls, loop: Loop) -> "Footprint":
        state = jax.eval_shape(Loop.init, loop, 0)
        program = jax.make_jaxpr(Loop.iterate)(loop, state, 0).jaxpr
        in_place = {leaf.shape for leaf in jax.tree.leaves(state.replay)}
        working = LIVE_SHARE * _bytes([x for x in _intermediates(program) if x.shape not in in_place])
        return cls(
            _bytes(state),
            _bytes(state.replay),
            _bytes(jax.eval_shape(loop.agent.policy, state.learner)),
            working,
        )


def plan_waves(plan: Plan, source: Source, folder: Path) -> tuple[list[range], bool]:
    """The runs of each wave, and whether finished runs keep their replay."""
    settings, waves, sizes = plan.settings, [], []
    for group in plan.groups():
        size = Footprint.of(plan.point(group[0]).loop(source))
        step = runs_at_once(size, settings.memory_gb * GB)
        if jax.device_count() < step < len(group):
            step -= step % jax.device_count()  # leave no device idle
        parts = [group[start : start + step] for start in range(0, len(group), step)]
        waves += parts
        sizes += [Footprint(*(len(part) * x for x in size)) for part in parts]

    total = Footprint(*map(sum, zip(*sizes, strict=True)))
    keep = len(waves) == 1 or total.replay <= settings.keep_gb * GB
    if not keep:
        warnings.warn(
            f"Finished runs will drop their replay ({total.replay / GB:.1f} GB in all), so more iterations "
            "would train them again from the start. Raise run.keep_gb to keep it.",
            stacklevel=2,
        )
    periods = [every for every in (settings.evaluate_every, settings.checkpoint_every) if every]
    snapshots = 2 + sum(settings.iterations // every for every in periods)
    need = (
        total.state - total.replay * (not keep) + snapshots * total.policy + 3 * max(x.state for x in sizes)
    )
    free = shutil.disk_usage(next(path for path in folder.resolve().parents if path.exists())).free
    if need > free:
        raise UserError(
            f"Checkpoints need {need / GB:.1f} GB of disk and {free / GB:.1f} GB is free. Lower "
            "agent.replay_size, run.keep_gb or run.seeds, or raise run.evaluate_every."
        )
    return waves, keep


def runs_at_once(size: Footprint, asked: float) -> int:
    """The host holds a wave to save it, and an accelerator holds it to train it."""
    free, stats = psutil.virtual_memory().available, jax.local_devices()[0].memory_stats()
    one = HOST_COPIES * size.state
    if stats:
        room = 0.7 * stats["bytes_limit"]
        fits = min(room // (size.state + size.working) * jax.device_count(), (asked or free / 2) // one)
    else:
        room = asked or 0.8 * free
        spare = (asked or min(free / 2, HOST_SHARE)) - size.working * jax.local_device_count()
        fits = max(spare // one, one + size.working <= room)
    if fits < 1:
        culprit = (
            "agent.replay_size"
            if HOST_COPIES * size.replay > size.working
            else "run.batch, run.sessions or agent.width"
        )
        raise UserError(
            f"One run needs {(one + size.working) / GB:.1f} GB of {room / GB:.1f} GB. Lower {culprit}."
        )
    return int(fits)


def _intermediates(jaxpr: Jaxpr) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        inner = list(jaxprs_in_params(equation.params))
        if not inner and equation.primitive.name != "broadcast_in_dim":
            yield from (variable.aval for variable in equation.outvars)
        for program in inner:
            yield from _intermediates(program)


def _bytes(tree: Any) -> float:
    return float(sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree)))
