"""Works out, before compiling, how many runs fit in memory and whether their checkpoints fit on disk."""

import math
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Jaxpr, jaxprs_in_params

from jaxrec.checks.slips import slips_explained
from jaxrec.core.errors import UserError
from jaxrec.core.trees import require_storable
from jaxrec.envs.protocol import Environment
from jaxrec.evaluation.sessions import SLOTS
from jaxrec.ops.topk import block_size
from jaxrec.runtime.memory import GB, accelerator_bytes, host_bytes
from jaxrec.store.plan import Plan
from jaxrec.store.source import Source
from jaxrec.training.loop import Loop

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
    def of(cls, loop: Loop) -> Footprint:
        with slips_explained():  # this is the first time that a user's own classes are traced
            state = loop.shapes()
        require_storable(state)
        program = jax.make_jaxpr(lambda *x: Loop.iterate(*x))(
            loop, state._replace(totals={}), np.int32(0)
        ).jaxpr
        in_place = {leaf.shape for leaf in jax.tree.leaves(state.replay)}
        training = LIVE_SHARE * _bytes([x for x in _intermediates(program) if x.shape not in in_place])
        policy = _bytes(jax.eval_shape(lambda x: loop.agent.policy(x), state.learner))
        return cls(_bytes(state), _bytes(state.replay), policy, max(training, evaluation_bytes(loop.env)))


def evaluation_bytes(env: Environment) -> float:
    """For one run: the scores and history features of the sessions in play, and two copies of each."""
    items, features = env.catalogue.items.shape
    scores = min(SLOTS, block_size(items)) * items
    return 3 * 4 * (scores + SLOTS * env.catalogue.history_length * features)


def plan_waves(plan: Plan, source: Source, folder: Path) -> tuple[list[range], bool]:
    """The runs of each wave, and whether finished runs keep their replay."""
    settings, waves, sizes = plan.settings, [], []
    for group in plan.groups():
        point = plan.point(group[0])
        size = Footprint.of(point.loop(source.env(point.env)))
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
    stored = total.state - total.replay * (not keep) + snapshots * total.policy
    need = stored + 3 * max(size.state for size in sizes)  # two checkpoints, and a third being written
    free = shutil.disk_usage(next(path for path in folder.resolve().parents if path.exists())).free
    if need > free:
        raise UserError(
            f"Checkpoints need {need / GB:.1f} GB of disk and {free / GB:.1f} GB is free. Lower "
            "agent.replay_size, run.keep_gb or run.seeds, or raise run.evaluate_every."
        )
    return waves, keep


def runs_at_once(size: Footprint, asked: float) -> int:
    """The host holds a wave to save it, and an accelerator holds it to train it."""
    free, saving = host_bytes(), HOST_COPIES * size.state
    on_host = 0 if accelerator_bytes() else size.working
    limits = [(saving + on_host, asked or 0.8 * free, "run.memory_gb allows" if asked else "the host has")]
    fits = ((asked or min(free / 2, HOST_SHARE)) - on_host * jax.local_device_count()) // saving
    if room := accelerator_bytes():
        limits.append((size.state + size.working, room, "the accelerator has"))
        fits = min(room // (size.state + size.working) * jax.device_count(), (asked or free / 2) // saving)
    for need, room, whose in limits:
        if need > room:
            culprit = "agent.replay_size" if saving > size.working else "run.batch or run.sessions"
            raise UserError(
                f"One run needs {need / GB:.2f} GB, and {whose} {room / GB:.2f}. Lower {culprit}."
            )
    return int(max(fits, 1))


def require_room(loop: Loop, runs: int) -> None:
    """Refuses a wave that was planned for larger devices than these."""
    size = Footprint.of(loop)
    if runs_at_once(size, host_bytes()) < runs:
        raise UserError(f"This sweep was planned in waves of {runs} runs, which do not fit on this machine.")


def _intermediates(jaxpr: Jaxpr) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        inner = list(jaxprs_in_params(equation.params))
        if not inner and equation.primitive.name != "broadcast_in_dim":
            yield from (variable.aval for variable in equation.outvars)
        for program in inner:
            yield from _intermediates(program)


def _bytes(tree: Any) -> float:
    return float(sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree)))
