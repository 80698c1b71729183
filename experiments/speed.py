"""How the time of an iteration grows with seeds, sessions, history and catalogue."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.common import Experiment
from jaxrec.bench import cases
from jaxrec.bench.training import time_training

QUICK = {"env": "demo", "agent": "popularity"}


def save(experiment: Experiment, table: pd.DataFrame) -> None:
    sizes = table["case"].str.extract(r"^(?P<what>\w+)=(?P<size>\d+)").astype({"size": int})
    groups = table.join(sizes).groupby("what", sort=False)
    figure = Figure(figsize=(2.8 * len(groups), 2.8), layout="constrained")
    grid = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for axes, (what, part) in zip(grid, groups, strict=True):
        axes.loglog(part["size"], part["ms_per_iteration"], "o-")
        axes.set_xticks(part["size"], [f"{size:,}" for size in part["size"]])
        axes.set_xticks([], minor=True)
        axes.set(xlabel=what)
    grid[0].set(ylabel="ms an iteration")
    experiment.save_figure("speed", figure)
    experiment.save_table("speed", table.round(3))


def main(experiment: Experiment) -> None:
    chosen = [case | QUICK for case in cases("scaling")[:2]] if experiment.quick else cases("scaling")
    save(experiment, pd.DataFrame([time_training(case, 5 if experiment.quick else None) for case in chosen]))


if __name__ == "__main__":
    main(Experiment.from_command_line(__doc__))
