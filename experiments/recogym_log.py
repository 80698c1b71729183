"""Statistics of a uniform RecoGym log: section 3.1.3 and Figures 2 and 3 of the value-distribution paper."""

import pandas as pd
from matplotlib.figure import Figure

from experiments.common import Experiment, uniform_log
from jaxrec.envs.recogym import RecoGym

LENGTHS = [0, 10, 25, 50, 100, 200, 400, float("inf")]


def statistics(log: pd.DataFrame) -> pd.DataFrame:
    """Beside the figures that the paper prints for 10,000 users, which count terminal rows."""
    bandit = log[log["z"] == "bandit"]
    per_user, per_item = bandit["u"].value_counts(), bandit["a"].value_counts()
    rows = [
        ("rows", len(log), 1_004_594),
        ("bandit rows", len(bandit), 778_538),
        ("bandit rows a user, mean", per_user.mean(), 77.854),
        ("bandit rows a user, sd", per_user.std(), 79.336),
        ("bandit rows a user, minimum", per_user.min(), 1),
        ("bandit rows a user, maximum", per_user.max(), 684),
        ("exposures an item, mean", per_item.mean(), 778.538),
        ("exposures an item, sd", per_item.std(), 28.159),
    ]
    return pd.DataFrame(rows, columns=["statistic", "measured", "paper"])


def by_user(log: pd.DataFrame) -> pd.DataFrame:
    users = log[log["z"] == "bandit"].groupby("u")["c"].agg(rows="size", ctr="mean")
    return users.assign(band=pd.cut(users["rows"], LENGTHS))


def draw(users: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 4), layout="constrained")
    lengths, rates = figure.subplots(1, 2)
    lengths.hist(users["rows"], bins=50)
    lengths.set(title="Figure 2: interaction length", xlabel="bandit rows", ylabel="users")
    bands = {
        f"{band.left + 1:g}–{band.right:g}": 100 * group["ctr"]
        for band, group in users.groupby("band", observed=True)
        if group["ctr"].nunique() > 1  # a violin needs a spread
    }
    rates.violinplot(list(bands.values()), showmeans=True, points=400)
    rates.set_xticks(range(1, len(bands) + 1), list(bands))
    rates.set(title="Figure 3: click rate by length", xlabel="bandit rows", ylabel="CTR %", ylim=(-0.5, 12))
    return figure


def main(experiment: Experiment) -> None:
    log = uniform_log(RecoGym.create(experiment.settings), 1000 if experiment.quick else 10_000, seed=0)
    users = by_user(log)
    bands = users.groupby("band", observed=True)["ctr"].agg(users="size", ctr="mean", sd="std", error="sem")
    experiment.save_table("recogym_log", statistics(log))
    experiment.save_table("recogym_log_bands", bands.reset_index())
    experiment.save_figure("recogym_log", draw(users))


if __name__ == "__main__":
    main(Experiment.from_command_line(__doc__))
