"""What the experiments in the standard worlds share."""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import jaxrec
from experiments.common import Experiment
from jaxrec.evaluation.results import reference_columns
from jaxrec.evaluation.statistics import summarise

PARTIAL = "-partial"  # after a SARDINE world's name: with `env.observation=partial`
QUICK = {"iterations": 2, "seeds": 2, "run": {"sessions": 4, "eval_sessions": 8, "curve_sessions": 8}}
QUICK_PAIR = "recsim/long-term-satisfaction", "reinforce"


@dataclass(frozen=True)
class WorldStudy(Experiment):
    worlds: list[str] | None
    coat: str
    runs: Path

    @classmethod
    def options(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--worlds", nargs="+", help="default: all")
        parser.add_argument("--coat", default="", help="Coat's folder; by default it is downloaded")
        parser.add_argument("--runs", type=Path, default=Path("runs"), help="finished runs here are reused")

    def sweep(self, name: str, world: str, grid: dict[str, list], settings: dict[str, Any]) -> pd.DataFrame:
        """The results of 5 seeds, unless `settings` say otherwise."""
        path = self.runs / ("worlds-quick" if self.quick else "worlds") / world / name
        if path.exists():
            return jaxrec.resume(path, progress=False).results
        settings = {"seeds": 5} | settings | (QUICK if self.quick else {})
        settings |= {"env.path": self.coat} if world == "coat" else {}
        settings |= {"env.observation": "partial"} if world.endswith(PARTIAL) else {}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipped: slateq|Finished runs will drop")
            run = jaxrec.sweep(
                world.removesuffix(PARTIAL), grid=grid, settings=settings, out=path, progress=False
            )
        return run.results


def rewards(world: str, results: pd.DataFrame) -> pd.DataFrame:
    """A row for each learner: its mean reward with a 95% interval over seeds, and the references."""
    table = summarise(results, "agent").assign(world=world)
    return table[["world", "agent", "seeds", "mean", "low", "high", *reference_columns(results)]]
