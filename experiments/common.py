"""What all experiments share: their options and where they save; and RecoGym's small world."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from matplotlib.figure import Figure

from jaxrec.envs.recogym import RecoGym, RecoGymSettings, generate_log

QUICK_WORLD = RecoGymSettings(num_products=60, K=8, number_of_flips=20, training_users=200)


@dataclass(frozen=True)
class Experiment:
    quick: bool
    out: Path

    @classmethod
    def options(cls, parser: argparse.ArgumentParser) -> None:
        """Override to add a flag for each further field."""

    @classmethod
    def from_command_line(cls, description: str | None) -> Self:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--quick", action="store_true", help="a small size, to check that it runs")
        parser.add_argument(
            "--out", type=Path, help="default: experiments/results, or with --quick runs/quick"
        )
        cls.options(parser)
        given = parser.parse_args()
        given.out = given.out or (Path("runs/quick") if given.quick else Path(__file__).parent / "results")
        return cls(**vars(given))

    @property
    def settings(self) -> RecoGymSettings:
        return QUICK_WORLD if self.quick else RecoGymSettings()

    def save_table(self, name: str, table: pd.DataFrame) -> None:
        table.to_csv(self._path(f"{name}.csv"), index=False, float_format="%.7g")
        print(table.to_string(index=False, float_format="{:.7g}".format), end="\n\n")

    def save_figure(self, name: str, figure: Figure) -> None:
        figure.savefig(self._path(f"{name}.png"), dpi=90)

    def _path(self, name: str) -> Path:
        self.out.mkdir(parents=True, exist_ok=True)
        return self.out / name


def uniform_log(env: RecoGym, users: int, seed: int) -> pd.DataFrame:
    return pd.concat(generate_log(env, users, seed=seed))
