"""With boredom on: dqn against itself at gamma 0, supervised learning and the myopic oracle."""

import pandas as pd

from experiments.td_common import Study, over_seeds

BUDGET = {"env.boredom": 1.0, "run.sessions": 128, "run.batch": 128, "run.iterations": 12_000}
# Per-item credit is myopic, so it must not outweigh the value of the future here.
PLANNER = {"agent.credit": 1.0, "agent.rate": 1e-3, "agent.q_rate": 1e-3}


def main(study: Study) -> None:
    runs = [
        study.sweep("boredom", "dqn", BUDGET | PLANNER, gamma=[0.9, 0.0]),
        study.sweep("boredom-supervised", "supervised", BUDGET),
    ]
    study.save(
        "boredom",
        over_seeds(
            pd.concat([run.results for run in runs]), ["agent", "agent.gamma"], "depth", "repeat_rate"
        ),
    )


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
