"""A stored run or sweep, as a notebook sees it."""

import contextlib
import html
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
import pandas as pd
lazy from matplotlib.figure import Figure

from jaxrec.core.config import Values, flatten
from jaxrec.core.errors import UserError
from jaxrec.core.files import user_path, with_home
from jaxrec.evaluation.results import environment_keys, reference_columns
from jaxrec.runtime import devices
from jaxrec.runtime.verbs import verb
from jaxrec.serving.policy import Policy
from jaxrec.store import checkpoints, lookup
from jaxrec.store.folder import MANIFEST, RunFolder
from jaxrec.store.formats import read_json
from jaxrec.store.simulator import DESCRIPTION, simulator_of
from jaxrec.sweeps.snapshots import PICKED_BY, Checkpoint, chosen_snapshots, evaluate_snapshots
from jaxrec.training.loop import Loop, TrainState
lazy from jaxrec.evaluation.statistics import compare, select_best
lazy from jaxrec.reporting.curves import learning_curve
lazy from jaxrec.reporting.real import defeats, real_table
lazy from jaxrec.reporting.study import summary_table
lazy from jaxrec.reporting.tables import html_table


class Run:
    """A stored run or sweep. Its tables are read on each use, so they follow one that is still training."""

    def __init__(self, path: str | Path) -> None:
        devices.prepare()  # any use of the run starts JAX, and then it would be too late
        self.path = user_path(path)
        self._folder = RunFolder(self.path.resolve() if self.path.exists() else self.path)
        self._read_at = self._stamp(MANIFEST)
        self._default_policy: dict[Any, Policy] = {}  # by the state of the files that it was loaded from
        self.name = self._folder.path.name

    @property
    def folder(self) -> RunFolder:
        """The files, read again if the run has been extended or replaced."""
        if (stamp := self._stamp(MANIFEST)) != self._read_at:
            self._folder, self._read_at = RunFolder(self._folder.path), stamp
        return self._folder

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that all runs share, by dotted key."""
        return self.folder.manifest["settings"]

    @property
    def swept(self) -> list[str]:
        """The keys of the grid and of the random search."""
        return self.folder.manifest["swept"]

    def settings_of(self, run: int) -> dict[str, Any]:
        """Every setting of row `run` of `results`."""
        return self.folder.points[run // self.settings["run.seeds"]]

    @property
    def results(self) -> pd.DataFrame:
        """A row for each run: its settings, status, latest greedy figures and references."""
        return self.folder.read("results")

    @property
    def curves(self) -> pd.DataFrame:
        """Greedy figures by run and iteration."""
        return self.folder.read("curves")

    @property
    def metrics(self) -> pd.DataFrame:
        """Training rewards and losses by run and iteration."""
        return self.folder.read("metrics")

    @property
    def references(self) -> dict[str, float]:
        """The mean session reward of each reference policy, in the first run's environment."""
        results = self.results
        return results.loc[0, reference_columns(results)].to_dict()

    @property
    def simulator_report(self) -> dict[str, Any] | None:
        """The report of the fitted simulator that it trains in, or None in any other world."""
        path = self.folder.path / "environment" / DESCRIPTION
        return read_json(path, "simulator")["report"] if path.exists() else None

    @property
    def timing(self) -> dict[str, float]:
        """`ms_per_iteration` of all runs together, `compile_seconds` and `trace_seconds`."""
        paths = [wave.folder / "timing.json" for wave in self.folder.waves]
        return pd.DataFrame([read_json(path) for path in paths if path.exists()]).sum().to_dict()

    @verb()
    def evaluate(
        self,
        env: lookup.EnvLike | None = None,
        checkpoint: Checkpoint = "latest",
        settings: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Plays greedy sessions with a checkpoint of every run, and scores it on any real held-out clicks.

        `checkpoint` is an iteration, "latest", "all", "best" (by reward) or "best-real" (by validation NDCG).
        """
        other = None if env is None else lookup.find(with_home(env))
        return evaluate_snapshots(self.folder, checkpoint, other, flatten(settings or {}))

    def top_run(self) -> int:
        """The row of `results` with the highest reward, among those that have trained."""
        rewards = self.results.query("iteration > 0")["reward"]
        if rewards.isna().all():
            raise UserError(f"{self.path} has no policy to use: its runs have failed or not yet trained.")
        return int(rewards.idxmax())

    @verb()
    def policy(self, run: int | None = None, checkpoint: Checkpoint = "latest") -> Policy:
        """The policy of row `run` of `results` (default: `top_run`), at any one checkpoint of `evaluate`."""
        folder, results = self.folder, self.results
        untrained = str(checkpoint) == "0"
        run = (0 if untrained and not results["iteration"].any() else self.top_run()) if run is None else run
        if run not in results.index or checkpoint == "all":
            raise UserError(f"Choose one checkpoint, and a run from 0 to {len(results) - 1}.")
        if checkpoint in PICKED_BY:
            checkpoint = int(self.evaluate(checkpoint=checkpoint).set_index("run")["iteration"].get(run, 0))
        for wave, (iteration,) in chosen_snapshots(folder, checkpoint).items():
            if run in wave.runs and not iteration >= results.loc[run, "failed_at"]:
                if iteration == 0 and not untrained:
                    raise UserError(
                        f"That is the untrained policy of run {run} ({results.loc[run, 'status']}). "
                        "Ask for checkpoint 0 if you mean it."
                    )
                point = folder.plan.point(run)
                weights = jax.tree.map(itemgetter(run - wave.runs.start), folder.policies(wave, iteration))
                catalogue, simulator = folder.env(point).catalogue, simulator_of(folder.source)
                logged = simulator.events if simulator and simulator.ids == catalogue.names else None
                return Policy(point.agent, weights, catalogue, logged)
        raise UserError(
            f"Run {run} has no working policy at that checkpoint: it is {results.loc[run, 'status']}."
        )

    def recommend(
        self, history: Iterable = (), user: Any = None, k: int | None = None, exclude_seen: bool = True
    ) -> pd.DataFrame:
        """`Policy.recommend` with the default policy, which is loaded again only when the run has changed."""
        if (stamp := (self._stamp(MANIFEST), self._stamp("results.csv"))) not in self._default_policy:
            self._default_policy = {stamp: self.policy()}
        return self._default_policy[stamp].recommend(history, user, k, exclude_seen)

    @verb()
    def state(self, run: int = 0) -> tuple[Loop, TrainState]:
        """Row `run`'s latest full checkpoint, critics included, with the pure loop that it belongs to."""
        for wave in self.folder.waves:
            for place in sorted(
                (wave.states, wave.states_without_replay),
                key=lambda x: checkpoints.saved(x)[-1:],
                reverse=True,
            ):
                if run in wave.runs and (stored := checkpoints.saved(place)):
                    loop = self.folder.loop(run)
                    like = loop.shapes()
                    like = like if place == wave.states else like._replace(replay=None)
                    states = checkpoints.load(place, stored[-1], like, len(wave.runs))
                    return jax.device_put((loop, jax.tree.map(itemgetter(run - wave.runs.start), states)))
        raise UserError(f"{self.path} has no checkpoint of run {run}.")

    def summary(self) -> pd.DataFrame:
        """A row for each setting: statistics over seeds, beside the references."""
        return summary_table([self])

    def compare(self, metric: str = "reward") -> pd.DataFrame:
        """Differences between settings, paired by seed, with p-values."""
        return compare(self.results, self.swept or "agent", metric, within=environment_keys(self.swept))

    def best(self, metric: str = "reward") -> pd.DataFrame:
        """The best setting, picked on some seeds and scored on the others."""
        return select_best(self.results, self.swept or "agent", metric)

    def plot(self, metric: str = "reward") -> Figure:
        """Learning curves with bands over seeds, and the references."""
        return learning_curve([self], metric)

    def _stamp(self, name: str) -> tuple[int, int] | None:
        """Changes whenever the file is written, since each write makes a new one."""
        with contextlib.suppress(OSError):
            status = (self._folder.path / name).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{count} {status}" for status, count in self.results["status"].value_counts().items()
        )
        agent = self.settings.get("agent", "several learners")
        return f"Run({self.name!r}: {agent} in {self.settings['env']}, {counts})"

    def _repr_html_(self) -> str:
        results = self.results
        lost = defeats(real_table(results, self.swept or ["agent"])) if "ndcg" in results else ""
        return f"<p>{html.escape(repr(self))}</p>{html_table(self.summary())}<p>{lost}</p>"


type RunLike = str | Path | Run


def load(run: RunLike) -> Run:
    """Opens a run folder. Nothing in it is executed."""
    return run if isinstance(run, Run) else Run(run)


def evaluate(
    run: RunLike,
    env: lookup.EnvLike | None = None,
    checkpoint: Checkpoint = "latest",
    settings: Values = None,
) -> pd.DataFrame:
    """`Run.evaluate` of a run or its folder."""
    return load(run).evaluate(env, checkpoint, settings)
