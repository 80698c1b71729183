"""Runs of one program, spread over every device."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxrec.core.tracing import edition, full_precision
from jaxrec.envs.protocol import Environment
from jaxrec.evaluation.real import Questions, RealClicks, answers
from jaxrec.evaluation.sessions import Outcomes, figures, play_policy, session_key
from jaxrec.runtime.cluster import to_host
from jaxrec.runtime.devices import cores
from jaxrec.runtime.memory import accelerator_bytes
from jaxrec.store.plan import Point
from jaxrec.sweeps.capacity import evaluation_bytes
from jaxrec.training.logged import Logged
from jaxrec.training.loop import Loop, TrainState

# A pytree for each batch of runs, with a leading axis of runs that is split over the devices.
type Sharded = list[Any]
SHARED, SPLIT = PartitionSpec(), PartitionSpec("runs")
COMPILER_OPTIONS: Any = frozendict(
    cpu={"xla_cpu_prefer_vector_width": 512},  # XLA stops at 256 bits unless asked
    # An iteration is some 200 kernels, most too small to fill a GPU. Independent ones can run side by side.
    gpu={"xla_gpu_command_buffer_scheduling_mode": "CONCURRENT"},
)
STRIDES = {"gpu": 50}  # see `Loop.advance`
COMPILERS = futures.ThreadPoolExecutor(max(cores() // 2, 1))  # one compilation keeps about two cores busy


class PerRun(NamedTuple):
    """What differs between the runs of one program."""

    agent: Any
    env_settings: Any
    seed: Any

    def loop(self, shared: Loop) -> Loop:
        return shared.replace(agent=self.agent, env=shared.env.replace(settings=self.env_settings))


class BatchedRuns:
    """An accelerator vmaps all its runs. A CPU core takes them in turn, which keeps each in its cache."""

    def __init__(
        self,
        env: Environment,
        points: Sequence[Point],
        seeds: Sequence[int],
        log: Logged | None = None,
        real: RealClicks | None = None,
    ) -> None:
        devices = jax.devices() if jax.process_count() > 1 else jax.devices()[: len(seeds)]
        self.mesh = Mesh(np.array(devices), ("runs",))
        self.count, self.settings = len(seeds), points[0].run
        self.stride = math.gcd(STRIDES.get(jax.default_backend(), 1), *self.settings.periods())
        self.batch_size = len(devices) * lanes(self.count, len(devices), env)
        loop = Loop(env.replace(settings=None), points[0].agent, self.settings.sessions, self.settings.batch)
        self.shared = self._put(loop.replace(agent=None, log=log), SHARED)
        agents, envs = jax.tree.map(lambda *x: np.array(x, np.float32), *[(p.agent, p.env) for p in points])
        self.per_run = self.shard(PerRun(agents, envs, np.array(seeds, np.int32)))
        self.real, self.questions = real, [self._put(exam.questions, SHARED) for exam in real or ()]
        self.programs: dict[Callable, futures.Future] = {}
        self.seconds = {"trace": 0.0, "compile": 0.0}  # the second is what the host waited beyond the first

    def prepare(self) -> None:
        """Sets every program of a training run compiling, on other threads."""
        states = self._start(_init, None)
        self._start(_Advance(self.stride), states, 0, 0, 0)
        policies = self._start(_policy, states)
        self._start(_player(self.settings.eval_sessions), policies, 0, 0, 0)
        if self.real:
            self._start(_answers, policies, self.questions[0])

    def init(self) -> Sharded:
        return self.call(_init, [None] * len(self.per_run))

    def advance(self, states: Sharded, start: int, stop: int) -> Sharded:
        """Consumes `states`."""
        whole = stop - (stop - start) % self.stride
        for stride, first, end in ((self.stride, start, whole), (1, whole, stop)):
            if first < end:
                states = self.call(_Advance(stride), states, first, end, self.settings.log_every)
        return jax.block_until_ready(states)

    def policies(self, states: Sharded) -> Sharded:
        return self.call(_policy, states)

    def evaluate(
        self, policies: Sharded, sessions: int, stream: int, per_seed: bool = False
    ) -> list[dict[str, float]]:
        """Greedy figures for each run, on the sessions of `stream` or of its own seed, and on real clicks."""
        player = _player(self.settings.eval_sessions)
        outcomes = self.gather(self.call(player, policies, sessions, stream, per_seed))
        found = [figures(Outcomes(*(x[run] for x in outcomes))) for run in range(self.count)]
        if self.real is None:
            return found
        slates = [self.gather(self.call(_answers, policies, asked)) for asked in self.questions]
        return [row | self.real.figures(*own) for row, *own in zip(found, *slates, strict=True)]

    def shard(self, tree: Any) -> Sharded:
        """Deals out host arrays with a leading axis of runs. The last run fills any spare places."""
        places = np.arange(-(-self.count // self.batch_size) * self.batch_size).clip(max=self.count - 1)
        return [
            self._put(jax.tree.map(lambda x, runs=runs: x[runs], tree), SPLIT)
            for runs in places.reshape(-1, self.batch_size)
        ]

    def gather(self, batches: Sharded) -> Any:
        """The reverse of `shard`."""
        return jax.tree.map(
            lambda *parts: np.concatenate([to_host(x) for x in parts])[: self.count], *batches
        )

    def call(self, function: Callable, batches: Sharded, *given: Any) -> Sharded:
        """Applies `function(loop, seed, value, *given)` to each run's value in `batches`."""
        if function not in self.programs:
            self._start(function, batches[0], *given)
        started = time.perf_counter()
        futures.wait(self.programs.values())  # for all, so that no later call's time includes compiling
        self.seconds["compile"] += time.perf_counter() - started
        run = self.programs[function].result()
        return [
            run(self.shared, per_run, batch, _as_arrays(given))
            for per_run, batch in zip(self.per_run, batches, strict=True)
        ]

    def _start(self, function: Callable, batch: Any, *given: Any) -> Any:
        """Starts to compile `function` for values like `batch`, and returns the shapes of its result."""
        started = time.perf_counter()
        arguments = self.shared, self.per_run[0], batch, _as_arrays(given)
        lowered = _program(function, self.mesh, edition(arguments[:2])).lower(*arguments)
        self.programs[function] = COMPILERS.submit(
            lowered.compile, COMPILER_OPTIONS.get(jax.default_backend())
        )
        self.seconds["trace"] += time.perf_counter() - started
        return lowered.out_info

    def _put(self, tree: Any, spec: PartitionSpec) -> Any:
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(x.shape, sharding, np.asarray(x).__getitem__), tree
        )


def lanes(runs: int, devices: int, env: Environment) -> int:
    """The runs that a device steps at once. Only an evaluation of many snapshots meets the memory limit."""
    return int(max(1, min(-(-runs // devices), accelerator_bytes() // evaluation_bytes(env))))


def _as_arrays(given: tuple) -> tuple:
    return tuple(np.int32(x) if isinstance(x, int | np.integer) else x for x in given)


@functools.lru_cache(64)
def _program(function: Callable, mesh: Mesh, _edition: Hashable) -> Any:
    """`function` of one run, as a program over a batch. Runs never talk, so no device waits for another."""

    @full_precision()
    def on_device(shared: Loop, per_run: PerRun, batch: Any, given: tuple) -> Any:
        # Empty arrays as inputs can crash the compiler. Remade here, they are pruned from the inputs.
        shared, batch = jax.tree.map(lambda x: x if x.size else jnp.zeros(x.shape, x.dtype), (shared, batch))

        def one(per_run: PerRun, value: Any) -> Any:
            return function(per_run.loop(shared), per_run.seed, value, *given)

        if len(per_run.seed) > 1:
            return jax.vmap(one)(per_run, batch)
        return jax.tree.map(lambda x: x[None], one(*jax.tree.map(lambda x: x[0], (per_run, batch))))

    specs = SHARED, SPLIT, SPLIT, SHARED
    sharded = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=SPLIT, check_vma=False)
    places = tuple(NamedSharding(mesh, spec) for spec in specs)
    donated = 2 if isinstance(function, _Advance) else ()
    return jax.jit(sharded, in_shardings=places, out_shardings=places[1], donate_argnums=donated)


def _init(loop: Loop, seed: Array, _: None) -> TrainState:
    return loop.init(seed)


@dataclasses.dataclass(frozen=True)
class _Advance:
    stride: int

    def __call__(
        self, loop: Loop, _: Array, state: TrainState, start: Array, stop: Array, window: Array
    ) -> TrainState:
        return loop.advance(state, start, stop, window, self.stride)


def _policy(loop: Loop, _: Array, state: TrainState) -> Any:
    return loop.agent.policy(state.learner)


def _answers(loop: Loop, _: Array, policy: Any, questions: Questions) -> Array:
    return answers(loop.agent, policy, loop.env.catalogue, questions)


@functools.cache
def _player(most: int) -> Callable:
    def evaluate(
        loop: Loop, seed: Array, policy: Any, sessions: Array, stream: Array, per_seed: Array
    ) -> Outcomes:
        return play_policy(loop.env, loop.agent, policy, session_key(stream, seed * per_seed), most, sessions)

    return evaluate
