"""Quantile critics: are their quantiles true, and does CVaR help the worst sessions?"""

import pandas as pd

from experiments.td_common import Study, over_seeds
from experiments.td_values import critic_errors


def main(study: Study) -> None:
    base = {"agent.quantiles": 8, "run.seeds": 3}
    runs = [
        study.sweep("cvar", "dqn", base, cvar=[1.0, 0.25], huber=[0.05]),
        study.sweep("expectiles", "dqn", base, cvar=[1.0], huber=[10.0]),
    ]
    errors = pd.concat([critic_errors(run, study.quick) for run in runs]).query("critic == 'q'")
    study.save("risk", over_seeds(errors, runs[0].swept, "reward_cvar", "reward_min", "bias", "miscoverage"))


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
