"""A stored run or sweep, as a notebook sees it."""

import functools
import html
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
import pandas as pd
lazy from matplotlib.figure import Figure

from jaxrec.api.arguments import with_home
from jaxrec.core.config import Values, flatten
from jaxrec.core.errors import UserError
from jaxrec.core.files import user_path
from jaxrec.evaluation.references import REFERENCES
from jaxrec.runtime import devices
from jaxrec.runtime.verbs import verb
from jaxrec.serving.policy import Policy
from jaxrec.store import checkpoints, lookup
from jaxrec.store.folder import RunFolder
from jaxrec.store.formats import read_json
from jaxrec.sweeps.snapshots import Checkpoint, chosen_snapshots, evaluate_snapshots
from jaxrec.training.loop import Loop, TrainState
lazy from jaxrec.evaluation.statistics import compare, select_best
lazy from jaxrec.reporting.curves import learning_curve
lazy from jaxrec.reporting.study import summary_table
lazy from jaxrec.reporting.tables import html_table


class Run:
    """Tables are read on each use, so they follow a run that is still training."""

    def __init__(self, path: str | Path) -> None:
        devices.prepare()  # any use of the run starts JAX, and then it would be too late
        self.path = user_path(path)
        self.folder = RunFolder(self.path.resolve() if self.path.exists() else self.path)
        self.name = self.folder.path.name
        self.settings: dict[str, Any] = self.folder.manifest["settings"]
        self.swept: list[str] = self.folder.manifest["swept"]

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
        """The mean session reward of the four reference policies, in the first run's environment."""
        return self.results.loc[0, list(REFERENCES)].to_dict()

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
        """Plays greedy sessions with a checkpoint (an iteration, "latest", "best" or "all") of every run."""
        other = None if env is None else lookup.find(with_home(env))
        return evaluate_snapshots(self.folder, checkpoint, other, flatten(settings or {}))

    def leader(self) -> int:
        """The row of `results` with the highest reward."""
        rewards = self.results["reward"]
        if rewards.isna().all():
            raise UserError(f"{self.path} has no policy to use: its runs have failed or not yet started.")
        return int(rewards.idxmax())

    def policy(self, run: int | None = None, checkpoint: Checkpoint = "latest") -> Policy:
        """The policy of row `run` of `results`; by default, the leader's."""
        results, run = self.results, self.leader() if run is None else run
        if run not in results.index or checkpoint == "all":
            raise UserError(f"Choose one checkpoint, and a run from 0 to {len(results) - 1}.")
        if checkpoint == "best":
            checkpoint = int(self.evaluate(checkpoint="best").set_index("run")["iteration"].get(run, 0))
        for wave, (iteration,) in chosen_snapshots(self.folder, checkpoint).items():
            if run in wave.runs and not iteration >= results.loc[run, "failed_at"]:
                point, source = self.folder.plan.point(run), self.folder.source
                weights = jax.tree.map(
                    itemgetter(run - wave.runs.start), self.folder.policies(wave, iteration)
                )
                return Policy(point.agent, weights, source.env(point.env).catalogue, source.names(point.env))
        raise UserError(
            f"Run {run} has no working policy at that checkpoint: it is {results.loc[run, 'status']}."
        )

    def recommend(
        self, history: Iterable = (), user: Any = None, k: int | None = None, exclude_seen: bool = True
    ) -> pd.DataFrame:
        """`Policy.recommend` with the default policy, which is loaded once."""
        return self._default_policy.recommend(history, user, k, exclude_seen)

    @functools.cached_property
    def _default_policy(self) -> Policy:
        return self.policy()

    def state(self, run: int = 0) -> tuple[Loop, TrainState]:
        """Row `run`'s latest full checkpoint, critics included, with the pure loop that it belongs to."""
        for wave in self.folder.waves:
            for place in sorted(
                (wave.states, wave.states_without_replay),
                key=lambda x: checkpoints.saved(x)[-1:],
                reverse=True,
            ):
                if run in wave.runs and (stored := checkpoints.saved(place)):
                    loop = self.folder.plan.point(run).loop(self.folder.source)
                    like = jax.eval_shape(Loop.init, loop, 0)
                    like = like if place == wave.states else like._replace(replay=None)
                    states = checkpoints.load(place, stored[-1], like, len(wave.runs))
                    return jax.device_put((loop, jax.tree.map(itemgetter(run - wave.runs.start), states)))
        raise UserError(f"{self.path} has no checkpoint of run {run}.")

    def summary(self) -> pd.DataFrame:
        """A row for each setting: statistics over seeds, beside the references."""
        return summary_table([self])

    def compare(self, metric: str = "reward") -> pd.DataFrame:
        """Differences between settings, paired by seed, with p-values."""
        within = [key for key in self.swept if key.startswith("env.")]
        return compare(self.results, self.swept or "agent", metric, within=within)

    def best(self, metric: str = "reward") -> pd.DataFrame:
        """The best setting, picked on some seeds and scored on the others."""
        return select_best(self.results, self.swept or "agent", metric)

    def plot(self, metric: str = "reward") -> Figure:
        """Learning curves with bands over seeds, and the references."""
        return learning_curve([self], metric)

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{count} {status}" for status, count in self.results["status"].value_counts().items()
        )
        agent = self.settings.get("agent", "several learners")
        return f"Run({self.name!r}: {agent} in {self.settings['env']}, {counts})"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self))}</p>{html_table(self.summary())}"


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
    """See `Run.evaluate`."""
    return load(run).evaluate(env, checkpoint, settings)
