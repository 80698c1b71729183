"""What the TD-decomposition experiments share: their options, their sweeps and their plots."""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import jaxrec
from experiments.common import Experiment
from jaxrec.agents import AGENTS
from jaxrec.evaluation.references import REFERENCES

MODES = ["standard", "decomposed"]
SIGMAS = [0.01, 0.03, 0.1, 0.3, 1.0]
QUICK = {
    "agent.width": 8,
    "agent.critic_widths": [16],
    "agent.replay_size": 512,
    "run": {"sessions": 8, "batch": 16, "seeds": 2, "iterations": 40, "log_every": 20},
    "run.evaluate_every": 40,
    "run.eval_sessions": 64,
    "run.curve_sessions": 16,
}


@dataclass(frozen=True)
class Study(Experiment):
    sim: str
    clicks: str
    refit: str | None
    runs: Path
    # The paper's rules and networks, but for the smaller critics.
    shape: ClassVar[frozendict[str, Any]] = frozendict(
        {"presets": False, "env.repeats": True, "run.seeds": 5}
    )

    @classmethod
    def options(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--sim", default="demo", help="a folder made by `jaxrec fit`")
        parser.add_argument("--clicks", default="calibrated", choices=["calibrated", "saturated"])
        parser.add_argument("--refit", help="the same log fitted with another model.seed, to evaluate in")
        parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs here are reused")

    @property
    def label(self) -> str:
        return f"{Path(self.sim).name}_{self.clicks}"

    def among(self, *learners: str) -> tuple[str, ...]:
        """Quick mode takes only the first, since each learner is another program to compile."""
        return learners[:1] if self.quick else learners

    def sweep(
        self, name: str, agent: str, settings: dict[str, Any] | None = None, **grid: list
    ) -> jaxrec.Run:
        """`shape` at the paper's budget, unless `settings` say otherwise. `grid` holds `agent.*` keys."""
        out = self.runs / (self.label + "_quick" * self.quick) / name
        if out.exists():
            return jaxrec.resume(out)
        values = {**self.shape, "env.clicks": self.clicks} | (settings or {}) | (QUICK if self.quick else {})
        swept = {f"agent.{key}": choices for key, choices in grid.items()}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*has no effect")
            return jaxrec.sweep(self.sim, agent, settings=values, grid=swept, out=out)

    def learner(self, name: str) -> jaxrec.Run:
        """A learner at its defaults, in each TD mode that it has."""
        both = getattr(AGENTS[name], "td", None) == "decomposed"
        return self.sweep(name, name, **{"td": MODES} if both else {})

    def sigmas(self) -> jaxrec.Run:
        return self.sweep(
            "sigma", "hac", {"run.seeds": 3}, td=MODES, sigma=SIGMAS[: 2 if self.quick else None]
        )

    def save(self, name: str, result: pd.DataFrame | Figure, prefix: str = "td") -> None:
        if isinstance(result, Figure):
            self.save_figure(f"{prefix}_{name}_{self.label}", result)
        else:
            figures = [column for column in result if not column.startswith("agent.")]
            self.save_table(f"{prefix}_{name}_{self.label}", result.round(dict.fromkeys(figures, 4)))


def with_settings(run: jaxrec.Run, table: pd.DataFrame) -> pd.DataFrame:
    """Adds each run's learner and swept settings to its `curves` or `metrics`."""
    return table.merge(run.results[list(dict.fromkeys(["run", "agent", "agent.td", *run.swept]))])


def over_seeds(results: pd.DataFrame, by: list[str], *figures: str) -> pd.DataFrame:
    """The mean and standard deviation of reward, the mean of other `figures`, and the references."""
    means = {name: (name, "mean") for name in (*figures, *REFERENCES)}
    failed = ("status", lambda status: (status == "failed").sum())
    grouped = results.groupby(by, sort=False, dropna=False)
    return grouped.agg(
        seeds=("seed", "size"), failed=failed, reward=("reward", "mean"), sd=("reward", "std"), **means
    ).reset_index()


def panels(rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(3.2 * columns, 5), 2.9 * rows + 0.3), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).ravel())


def bands(axes: Axes, table: pd.DataFrame, x: str, y: str, by: str) -> None:
    """A line for each value of `by`: the mean over seeds, with one standard deviation around it."""
    for name, part in table.groupby(by, sort=False):
        mean, sd = part.groupby(x)[y].mean(), part.groupby(x)[y].std()
        axes.plot(mean, label=name)
        axes.fill_between(mean.index, mean - sd, mean + sd, alpha=0.2)
    axes.set(xlabel=x, ylabel=y)
    axes.legend(fontsize=8)


def reference_lines(axes: Axes, run: jaxrec.Run) -> None:
    for name, reward in run.references.items():
        axes.axhline(reward, color="grey", linestyle=":", linewidth=1)
        axes.annotate(name, (0.02, reward), xycoords=("axes fraction", "data"), color="grey", fontsize=8)
