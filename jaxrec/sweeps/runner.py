"""The host's loop: runs chunks, and between them logs, evaluates and saves."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxrec.core.errors import Stopped
from jaxrec.core.locks import require_still_held
from jaxrec.evaluation.references import references_for
from jaxrec.evaluation.sessions import CURVE, REPORTED
from jaxrec.runtime.cluster import agree, is_main_process, on_main_process
from jaxrec.runtime.devices import description, on_cpu
from jaxrec.runtime.signals import deferred_signals
from jaxrec.store import checkpoints
from jaxrec.store.folder import RunFolder, Wave
from jaxrec.store.formats import write_arrays, write_json
from jaxrec.store.simulator import real_clicks, real_references
from jaxrec.store.tables import Rows, Tables
from jaxrec.sweeps.batched import BatchedRuns, Sharded
from jaxrec.sweeps.capacity import require_room
from jaxrec.training.loop import HEALTHY, window_means

CHUNK_SECONDS = 2.0  # the longest that a progress bar or Ctrl-C waits
SAVE_SECONDS = 180.0


class Progress(NamedTuple):
    """What a callback gets after each chunk."""

    runs: range  # those being trained
    iteration: int
    done: float  # share of the whole sweep
    steps_per_second: float  # sessions × runs
    metrics: Rows  # new rows of the table
    curves: Rows


Callback = Callable[[Progress], None]


def complete(folder: RunFolder, callbacks: Sequence[Callback] = ()) -> None:
    """Trains whatever is left to train. The main process must hold the folder's lock."""
    with deferred_signals() as signals:
        tables, plan = Tables(folder), folder.plan
        waves = [wave for wave in folder.waves if not tables.closed(wave.runs, plan.settings.iterations)]
        agree(0)  # every process has read the tables before the main one changes them
        if not waves:
            return
        tables.reopen(plan.settings.iterations)
        if tables.results["oracle"].isna().any():
            envs, sessions = [plan.point(run).env for run in range(len(plan))], plan.settings.eval_sessions
            tables.update(range(len(plan)), references_for(folder.source.env, envs, sessions))
        tables.flush()
        runners = (WaveRunner(folder, wave, tables, callbacks, signals) for wave in waves)
        runner = next(runners, None)
        while runner:
            # The next wave compiles while an accelerator trains. On a CPU that would only slow this one.
            following = None if on_cpu() else next(runners, None)
            runner.run()
            runner = following or next(runners, None)


@dataclasses.dataclass
class WaveRunner:
    folder: RunFolder
    wave: Wave
    tables: Tables
    callbacks: Sequence[Callback]
    signals: list[int]  # received so far

    def __post_init__(self) -> None:
        plan, wave = self.folder.plan, self.wave
        points, seeds = [plan.point(run) for run in wave.runs], [plan.seed(run) for run in wave.runs]
        self.settings, self.loop = points[0].run, self.folder.loop(wave.runs[0])
        if description() != self.folder.manifest["devices"]:
            require_room(self.loop, len(wave.runs))
        real = real_clicks(self.folder.source, self.loop.env.catalogue)
        self.beside = real_references(self.folder.source) if real else {}
        self.batched = BatchedRuns(self.loop.env, points, seeds, self.loop.log, real)
        self.batched.prepare()
        self.failed_at = np.full(len(wave.runs), HEALTHY)

    def run(self) -> None:
        settings, total = self.settings, self.settings.iterations
        self.iteration, self.states = self._restore()
        self._tell(0.0, [], self._evaluate() if self.iteration == 0 else [])
        strides, saved_at, chunks = 1, time.monotonic(), []
        while self.iteration < total:
            pauses = ((self.iteration // n + 1) * n for n in settings.periods())
            stop = min(self.iteration + strides * self.batched.stride, *pauses)
            started = time.perf_counter() - self.batched.seconds["compile"]
            self.states = self.batched.advance(self.states, self.iteration, stop)
            chunks.append(
                (stop - self.iteration, time.perf_counter() - self.batched.seconds["compile"] - started)
            )
            each, self.iteration = chunks[-1][1] / chunks[-1][0], stop

            metrics = self._log() if self._due(settings.log_every) else []
            self._tell(1 / each, metrics, self._evaluate() if self._due(settings.evaluate_every) else [])
            overdue = int(time.monotonic() - saved_at > SAVE_SECONDS)
            strides, overdue, stopping = agree(
                max(1, int(CHUNK_SECONDS / each / self.batched.stride)), overdue, max(self.signals, default=0)
            )
            if stop < total and (stopping or overdue or self._due(settings.checkpoint_every)):
                self._save()
                saved_at = time.monotonic()
            if stopping and stop < total:
                raise Stopped(self.folder.path, stopping)
        self._close(chunks)
        del self.states  # the next wave needs the room

    def _due(self, every: int) -> bool:
        return self.iteration == self.settings.iterations or (every > 0 and self.iteration % every == 0)

    def _restore(self) -> tuple[int, Sharded]:
        """Goes back to the latest checkpoint, and forgets whatever was logged after it."""
        iteration = max(checkpoints.saved(self.wave.states), default=0)
        if iteration:
            state = checkpoints.load(self.wave.states, iteration, self.loop.shapes(), len(self.wave.runs))
            self.failed_at = state.failed_at
        self.tables.rewind(self.wave.runs, iteration, self.settings)
        return iteration, self.batched.shard(state) if iteration else self.batched.init()

    def _log(self) -> Rows:
        totals = self.batched.gather([state.totals for state in self.states])
        means = window_means(totals, (self.iteration - 1) % self.settings.log_every + 1)
        rows = [
            {name: float(values[n]) for name, values in means.items()} for n in range(len(self.wave.runs))
        ]
        return self.tables.add("metrics", self.wave.runs, self.iteration, rows)

    def _snapshot(self) -> Sharded:
        """Stores the policies and notes which runs have failed."""
        policies = self.batched.policies(self.states)
        stored, failed_at = self.batched.gather(
            [(p, state.failed_at) for p, state in zip(policies, self.states, strict=True)]
        )
        # The very last update can break a run before any loss shows it.
        for weights in jax.tree.leaves(stored):
            broken = np.isnan(weights).reshape(len(weights), -1).any(1)
            failed_at = np.where(broken & (failed_at == HEALTHY), self.iteration, failed_at)
        self.failed_at = failed_at
        on_main_process(lambda: write_arrays(self.wave.snapshot(self.iteration), stored))
        return policies

    def _evaluate(self) -> Rows:
        sessions = min(self.settings.curve_sessions, self.settings.eval_sessions)
        found = self.batched.evaluate(self._snapshot(), sessions, CURVE, per_seed=True)
        rows = self.tables.add("curves", self.wave.runs, self.iteration, self._unless_failed(found))
        self._report(found, "running")
        return rows

    def _save(self, last: bool = False) -> None:
        # Rows first: after a crash, extra rows can be dropped, but missing ones could not be made again.
        self._snapshot()
        self.tables.flush()
        whole = not last or self.folder.manifest["keep_replay"]
        state = self.batched.gather(
            [state if whole else state._replace(replay=None) for state in self.states]
        )
        place = self.wave.states if whole else self.wave.states_without_replay
        on_main_process(lambda: checkpoints.save(place, self.iteration, state, keep=1 if last else 2))

    def _close(self, chunks: list[tuple[int, float]]) -> None:
        if is_main_process() and chunks:
            iterations, seconds = np.sum(chunks[1:] or chunks, 0)  # the first chunk meets cold memory
            timing = {f"{name}_seconds": spent for name, spent in self.batched.seconds.items()}
            timing["ms_per_iteration"] = 1e3 * seconds / iterations
            write_json(self.wave.folder / "timing.json", timing)
        self._save(last=True)
        found = self.batched.evaluate(
            self.batched.policies(self.states), self.settings.eval_sessions, REPORTED
        )
        self._report(found, "finished")
        self.tables.flush()
        if is_main_process() and not self.folder.manifest["keep_replay"]:
            checkpoints.prune(self.wave.states, keep=0)

    def _unless_failed(self, found: list[dict[str, float]]) -> list[dict[str, float]]:
        return [
            row if at == HEALTHY else dict.fromkeys(row, np.nan)
            for row, at in zip(found, self.failed_at, strict=True)
        ]

    def _report(self, found: list[dict[str, float]], status: str) -> None:
        rows: Rows = [row | self.beside | {"iteration": self.iteration} for row in self._unless_failed(found)]
        for row, at in zip(rows, self.failed_at, strict=True):
            row["status"], row["failed_at"] = (status, np.nan) if at == HEALTHY else ("failed", at)
        self.tables.update(self.wave.runs, rows)

    def _tell(self, rate: float, metrics: Rows, curves: Rows) -> None:
        # Every write checks this too. Here it stops a cluster together, and before a callback can write.
        on_main_process(lambda: require_still_held(self.folder.path))
        runs = self.wave.runs
        done = (runs.start + len(runs) * self.iteration / self.settings.iterations) / len(self.folder.plan)
        steps = rate * len(runs) * self.settings.sessions * (self.loop.agent.memory().rollout or 1)
        for callback in self.callbacks if is_main_process() else []:
            callback(Progress(runs, self.iteration, done, steps, metrics, curves))
