"""Learners in the standard worlds: each is tuned by the same search, and reported on seeds that it never saw."""

import argparse
import copy
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import jaxrec
from experiments.common import Experiment
from jaxrec.envs.protocol import ENVIRONMENTS
from jaxrec.envs.standard import StandardWorld
from jaxrec.evaluation.results import reference_columns
from jaxrec.evaluation.statistics import summarise
from jaxrec.store import lookup  # noqa: F401  (registers the worlds)

LEARNERS = ["ppo", "reinforce", "slateq", "sac", "td3", "dqn"]
WORLDS = [name for name, kind in ENVIRONMENTS.items() if issubclass(kind, StandardWorld)]
PARTIAL = "-partial"  # after a SARDINE world's name: with `env.observation=partial`
PACES = [0.3, 1.0, 3.0]
TUNING_SEED = 100
# SlateQ's paper, SAC in SARDINE's paper (second-hand), and EasyRL4Rec's best, which trains on a model of the ratings.
PUBLISHED = {
    "recsim/interest-evolution": 174.6,
    "sardine/SingleItem-BoredInf": 70,
    "sardine/SlateTopK-Uncertain-partial": 125,
    "sardine/SlateRerank-Bored": 14.82,
    "coat": 81.8,
}
QUICK = {"iterations": 2, "seeds": 2, "run": {"sessions": 4, "eval_sessions": 8, "curve_sessions": 8}}


@dataclass(frozen=True)
class Leaderboard(Experiment):
    worlds: list[str]
    learners: list[str]
    iterations: int
    coat: str
    runs: Path

    @classmethod
    def options(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--worlds", nargs="+", default=[*WORLDS, f"sardine/SlateTopK-Uncertain{PARTIAL}"])
        parser.add_argument("--learners", nargs="+", default=LEARNERS)
        parser.add_argument("--iterations", type=int, default=500, help="of 512 steps each")
        parser.add_argument("--coat", default="", help="Coat's folder; by default it is downloaded")
        parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs here are reused")

    def sweep(self, world: str, stage: str, grid: dict[str, list], settings: dict[str, Any]) -> jaxrec.Run:
        size = "quick" if self.quick else self.iterations
        path = self.runs / f"leaderboard-{size}" / world / f"{'+'.join(grid['agent'])}-{stage}"
        if path.exists():
            return jaxrec.resume(path, progress=False)
        shared = {"iterations": self.iterations, "run.evaluate_every": self.iterations}
        shared |= {"run.eval_sessions": 512, "run.curve_sessions": 1, "run.keep_gb": 0}
        shared |= {"env.path": self.coat} if world == "coat" else {}
        shared |= {"env.observation": "partial"} if world.endswith(PARTIAL) else {}
        settings = shared | settings | (QUICK if self.quick else {})
        with warnings.catch_warnings(action="ignore"):  # slateq is skipped where users take several items
            return jaxrec.sweep(world.removesuffix(PARTIAL), grid=grid, settings=settings, out=path, progress=False)

    def rows(self, world: str) -> pd.DataFrame:
        search = {"agent": self.learners, "agent.pace": PACES}
        trials = self.sweep(world, "tuning", search, {"seeds": 1, "run.first_seed": TUNING_SEED}).results
        paces = trials.dropna(subset="reward").sort_values("reward").groupby("agent")["agent.pace"].last()
        tuned = {f"learners.{name}.pace": pace for name, pace in paces.items()}
        results = self.sweep(world, "reported", {"agent": self.learners}, tuned | {"seeds": 5}).results
        table = summarise(results, "agent")[["agent", "seeds", "mean", "low", "high", *reference_columns(results)]]
        table.insert(1, "pace", table["agent"].map(paces))
        return table.assign(world=world, published=PUBLISHED.get(world))


def as_markdown(table: pd.DataFrame) -> str:
    """Worlds by learners, as mean ± half the 95% interval, with each world's best in bold."""
    text = table["mean"].map("{:.1f}".format) + ((table["high"] - table["low"]) / 2).map(" ± {:.1f}".format)
    best = table["mean"] == table.groupby("world")["mean"].transform("max")
    cells = table.assign(text=text.mask(best, "**" + text + "**")).pivot(index="world", columns="agent", values="text")
    beside = table.groupby("world", sort=False).first().filter(["random", "oracle", "planner", "published"])
    wide = beside.astype(float).round(1).astype(object).join(cells[table["agent"].unique()]).fillna("–").reset_index()
    lines = [wide.columns, ["---"] * wide.shape[1], *wide.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def main(board: Leaderboard) -> None:
    table = pd.concat(map(board.rows, board.worlds), ignore_index=True)
    board.save_table("leaderboard", table[["world", *table.columns.drop("world")]])
    print(as_markdown(table))


if __name__ == "__main__":
    board = Leaderboard.from_command_line(__doc__)
    main(copy.replace(board, worlds=WORLDS[1:2], learners=["reinforce"]) if board.quick else board)
