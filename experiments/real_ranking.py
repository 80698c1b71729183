"""Every learner on real held-out clicks, and whether simulated reward ranks policies as those clicks do."""

import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import kendalltau

from experiments.td_common import Study

LEARNERS = ("hac", "supervised", "sqn", "dqn", "dueling-dqn", "ddpg", "a2c")
SHARES = (1 / 15, 1 / 3, 1)  # of training: the checkpoints that are compared


class AtDefaults(Study):
    shape = frozendict({"run.seeds": 2})

    @property
    def label(self) -> str:
        return f"{super().label}_defaults"


def main(study: Study) -> None:
    runs = {name: study.sweep(name, name) for name in study.among(*LEARNERS)}
    runs["hac, without presets"] = study.sweep("plain", "hac", {"presets": False})
    checkpoints = []
    for name, run in runs.items():
        total, every = run.settings["run.iterations"], run.settings["run.evaluate_every"]
        for iteration in sorted({round(share * total / every) * every for share in SHARES}):
            checkpoints.append(run.evaluate(checkpoint=iteration).assign(learner=name))
    table = pd.concat(checkpoints)
    figures = ["reward", "ndcg", "recall", "validation_ndcg", "oracle", "popular_ndcg", "ease_ndcg"]
    study.save("ranking", table[["learner", "iteration", "seed", *figures]], prefix="real")

    # One seed, since a second would only add near ties.
    policies = table[table["seed"] == 0]
    tau = kendalltau(policies["reward"], policies["ndcg"]).statistic
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, part in policies.groupby("learner", sort=False):
        axes.plot(part["reward"], part["ndcg"], "o-", label=name)
    title = f"Kendall's τ = {tau:.2f} over {len(policies)} checkpoints"
    axes.set(xlabel="simulated reward", ylabel="real NDCG@10", title=title)
    axes.legend(fontsize=8)
    study.save("ranking", figure, prefix="real")
    print(title)


if __name__ == "__main__":
    main(AtDefaults.from_command_line(__doc__))
