"""The layout of a run folder. docs/sweeps.md describes it."""

import dataclasses
import functools
import glob
import platform
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import jax
import pandas as pd

from jaxrec.core import tracing
from jaxrec.core.errors import UserError, resume_command
from jaxrec.core.files import DRAFT, numbered, remove_drafts, staged
from jaxrec.core.locks import LOCK, holding
from jaxrec.core.outputs import FolderOutput
from jaxrec.core.settings import Settings
from jaxrec.core.version import __version__
from jaxrec.data.layouts import COMPRESSIONS, format_of
from jaxrec.envs import Environment
from jaxrec.evaluation.references import REFERENCE_FIGURES
from jaxrec.evaluation.sessions import FIGURES
from jaxrec.runtime import devices
from jaxrec.store import checkpoints, lookup
from jaxrec.store.contexts import read_contexts, store_contexts
from jaxrec.store.formats import read_arrays, read_json, write_json
from jaxrec.store.migrations import table_name_in_format_1
from jaxrec.store.plan import Plan, Point, label_keys
from jaxrec.store.source import Source, TableFolder, unwrapped
from jaxrec.training.contexts import context_names
from jaxrec.training.loop import Loop
from jaxrec.training.settings import RunSettings

MANIFEST = "run.json"
ITERATION, TABLE_NAME = "[0-9]" * 9, "[0-9a-f]" * 12
# All that jaxrec writes in a run folder but the copy of a log. `--force` spares a folder with anything else.
CONTENTS = (
    *(MANIFEST, LOCK, "results.csv", "curves.csv", "metrics.csv", "curve.png"),
    *(
        "environment/simulator.json",
        "environment/tables.npz",
        f"environment/*{TABLE_NAME}.npz",
        f"environment/ids-{TABLE_NAME}.json",
    ),
    "tensorboard/run-*/events.out.tfevents.*",
    *("waves/*/timing.json", f"waves/*/snapshots/{ITERATION}.npz"),
    *(f"waves/*/state/{ITERATION}/**", f"waves/*/state-without-replay/{ITERATION}/**", f"**/{DRAFT}*/**"),
)


@dataclasses.dataclass(frozen=True)
class Wave:
    """Runs that train together."""

    folder: Path
    runs: range

    @property
    def states(self) -> Path:
        return self.folder / "state"

    @property
    def states_without_replay(self) -> Path:
        return self.folder / "state-without-replay"

    def snapshot(self, iteration: int) -> Path:
        return self.folder / "snapshots" / f"{iteration:09d}.npz"

    def snapshots(self) -> list[int]:
        return numbered(self.folder / "snapshots", ".npz")


class RunFolder:
    def __init__(self, path: Path) -> None:
        if not (path / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if path.exists() else "it does not exist"
            raise UserError(f"{path} is not a run: {cause}.")
        self.path, self.manifest = path, read_json(path / MANIFEST, "run")
        self._contexts: dict[Any, dict] = {}
        self.waves = [
            Wave(path / "waves" / f"{n:04d}", range(*ends)) for n, ends in enumerate(self.manifest["waves"])
        ]

    @classmethod
    def output(cls, path: Path, force: bool) -> FolderOutput:
        """The place for a new run. It refuses one that is taken."""
        log = force and (path / MANIFEST).is_file() and cls(path).manifest["settings"].get("run.log")
        copies = [glob.escape(_log_copy(path, log).name)] if log else []
        advice = f"To continue it: {resume_command(path)}"
        return FolderOutput(path, "run", [*CONTENTS, *copies], force, advice)

    @classmethod
    def create(
        cls, output: FolderOutput, source: Source, plan: Plan, waves: list[range], keep_replay: bool
    ) -> Self:
        points = [point.flat() for point in plan.points]
        shared = {
            key: value
            for key, value in points[0].items()
            if all(key in p and p[key] == value for p in points)
        }
        libraries = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint")}
        # Points share their world's tables if they agree on its static settings.
        signatures = dict.fromkeys(point.env.signature() for point in plan.points)
        numbers = {signature: n for n, signature in enumerate(signatures)}
        tables = [f"{numbers[point.env.signature()]:012d}" for point in plan.points]
        contexts = context_names(point.agent for point in plan.points)
        manifest = {
            "settings": {"env": source.name} | shared,
            "swept": plan.swept,
            "points": [{key: value for key, value in point.items() if key not in shared} for point in points],
            "labels": label_keys(),
            "wrappers": unwrapped(source)[1],
            "tables": tables,
            "contexts": contexts,
            "waves": [[wave.start, wave.stop] for wave in waves],
            "keep_replay": keep_replay,
            "versions": {"jaxrec": __version__, "python": platform.python_version()} | libraries,
            "devices": devices.description(),
        }
        # A run that is still training is not replaced, even by force.
        with holding(output.path) if output.replaces else nullcontext(), output.writing() as draft:
            write_json(draft / MANIFEST, manifest)
            if plan.settings.log:
                shutil.copyfile(plan.settings.log, _log_copy(draft, plan.settings.log))
            contents = {name: point.env for name, point in zip(tables, plan.points, strict=True)}
            folder = TableFolder(draft / "environment", lambda: contents)
            source.store(folder)
            store_contexts(source, folder, contexts)
        return cls(output.path)

    @functools.cached_property
    def source(self) -> Source:
        return lookup.stored(self._tables, self.manifest["settings"]["env"], self.manifest["wrappers"])

    def env(self, point: Point) -> Environment:
        """The world that `point` trains in, with the features that its policies read."""
        env, signature = self.source.env(point.env), point.env.signature()
        if signature not in self._contexts:
            self._contexts[signature] = read_contexts(env, self._tables, self.manifest["contexts"])
        return env.replace(catalogue=env.catalogue.replace(contexts=self._contexts[signature]))

    def loop(self, run: int) -> Loop:
        """The pure loop of row `run`."""
        point = self.plan.point(run)
        return point.loop(self.env(point))

    @functools.cached_property
    def points(self) -> list[dict[str, Any]]:
        """Each point's settings as stored. Reading them needs neither the learner nor the environment."""
        return [self.manifest["settings"] | point for point in self.manifest["points"]]

    @functools.cached_property
    def plan(self) -> Plan:
        log = self.manifest["settings"].get("run.log")
        own = {"run.log": str(_log_copy(self.path, log))} if log else {}
        with warnings.catch_warnings(action="ignore"):  # they were given when the run began
            points = [Point.restore(values | own, self.source) for values in self.points]
        return Plan(points, self.manifest["swept"])

    def extend(self, iterations: int) -> None:
        """Changes the total number of iterations."""
        iterations = RunSettings.build({"iterations": iterations}, "run").iterations
        reached = max(
            self.read("results")["iteration"].max(),
            *(max(wave.snapshots(), default=0) for wave in self.waves),
        )
        if iterations < reached:
            raise UserError(
                f"{self.path} has already reached iteration {reached}; iterations is the total to reach."
            )
        if iterations > reached and any(
            w.snapshots() and not checkpoints.saved(w.states) for w in self.waves
        ):
            warnings.warn("Runs without a full checkpoint will train again from the start.", stacklevel=2)
        self.manifest["settings"]["run.iterations"] = iterations
        self.manifest["tables"] = self._table_names()
        write_json(self.path / MANIFEST, self.manifest)

    def policies(self, wave: Wave, iteration: int) -> Any:
        """The wave's snapshot, with a leading axis of runs."""
        point, path = self.plan.point(wave.runs[0]), wave.snapshot(iteration)
        catalogue = self.env(point).catalogue
        like = jax.eval_shape(lambda: _first_policy(point.agent, catalogue))
        return read_arrays(path).fill(like, (len(wave.runs),))

    def read(self, table: str) -> pd.DataFrame:
        """`results`, `curves` or `metrics`."""
        path = self.path / f"{table}.csv"
        if not path.exists():
            empty = pd.DataFrame({"run": [], "iteration": []}, dtype=int)
            return self._waiting() if table == "results" else empty
        try:
            found = pd.read_csv(path.absolute(), engine="pyarrow")  # which reads floats back exactly
            found.set_index(["run", "iteration"])
        except (ValueError, KeyError) as error:
            raise UserError(f"{path} is damaged ({error}).") from error
        return self._with_labels_as_text(found) if table == "results" else found

    def write(self, table: str, frame: pd.DataFrame) -> None:
        with staged(self.path / f"{table}.csv") as draft:
            frame.to_csv(draft, index=False)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Holds the folder's lock, and first clears what a killed writer left."""
        with holding(self.path):
            waves = self.path / "waves"
            for folder in [self.path, *(place for place, _, _ in waves.walk(top_down=False))]:
                remove_drafts(folder)
            yield

    @functools.cached_property
    def _tables(self) -> TableFolder:
        def contents() -> dict[str, Settings]:
            return {
                name: point.env for name, point in zip(self._table_names(), self.plan.points, strict=True)
            }

        return TableFolder(self.path / "environment", functools.cache(contents))

    def _table_names(self) -> list[str]:
        """For each point."""
        return self.manifest["tables"] or [
            table_name_in_format_1(point.env, values)
            for point, values in zip(self.plan.points, self.points, strict=True)
        ]

    def _with_labels_as_text(self, results: pd.DataFrame) -> pd.DataFrame:
        """A label that a learner lacks is empty text, which a CSV cannot tell from a missing number."""
        labels = self.manifest["labels"]
        return results.astype(dict.fromkeys(labels, object)).fillna(dict.fromkeys(labels, ""))

    def _waiting(self) -> pd.DataFrame:
        """The results table before any training."""
        settings = self.manifest["settings"]
        keys = dict.fromkeys(["agent", *self.manifest["labels"], *self.manifest["swept"]])
        seeds = range(settings["run.first_seed"], settings["run.first_seed"] + settings["run.seeds"])
        rows = [
            {"seed": seed} | {key: as_cell(point.get(key)) for key in keys}
            for point in self.points
            for seed in seeds
        ]
        table = self._with_labels_as_text(pd.DataFrame(rows).rename_axis("run").reset_index())
        blank = dict.fromkeys(["failed_at", *FIGURES, *REFERENCE_FIGURES], float("nan"))
        return table.assign(status="waiting", iteration=0, **blank)


@tracing.jit
def _first_policy(agent: Any, catalogue: Any) -> Any:
    return agent.policy(agent.init(jax.random.key(0), catalogue))


def _log_copy(run: Path, original: str) -> Path:
    """It keeps the suffixes that tell how to read it."""
    path = Path(original)
    inner = format_of(path) if path.suffix.lower() in COMPRESSIONS else ""
    return run / f"log{inner}{path.suffix}"


def as_cell(value: Any) -> Any:
    return str(list(value)) if isinstance(value, list | tuple) else value
