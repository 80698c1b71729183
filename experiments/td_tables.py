"""Tables 1 and 3: every learner's reward and depth, and whether decomposition makes a difference."""

import pandas as pd

from experiments.td_common import Study, over_seeds
from jaxrec.evaluation.statistics import compare


def main(study: Study) -> None:
    runs = [
        study.learner(name)
        for name in study.among("hac", "supervised", "dueling-dqn", "a2c", "dqn", "ddpg", "sqn")
    ]
    results = pd.concat(
        [
            run.results.assign(**{"refitted": run.evaluate(study.refit)["reward"]} if study.refit else {})
            for run in runs
        ],
        ignore_index=True,
    )
    figures = ["depth", "repeat_rate", "coverage", *["refitted"] * bool(study.refit)]
    study.save("tables", over_seeds(results, ["agent", "agent.td"], *figures))

    paired = results[results.groupby("agent")["agent.td"].transform("nunique") == 2]
    tests = {metric: compare(paired, "agent.td", metric, within=["agent"]) for metric in ("reward", "depth")}
    study.save("significance", pd.concat(tests, names=["metric"]).reset_index(0))


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
