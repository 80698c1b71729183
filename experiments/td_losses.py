"""Figure 6: actionTD and stateTD of each decomposed learner."""

import pandas as pd

from experiments.td_common import Study, bands, panels, with_settings


def main(study: Study) -> None:
    runs = [study.learner(name) for name in study.among("hac", "a2c", "dqn", "ddpg", "sqn")]
    metrics = pd.concat([with_settings(run, run.metrics) for run in runs])
    figure, grid = panels(1, 2)
    for axes, loss in zip(grid, ("loss_action_td", "loss_state_td"), strict=True):
        bands(axes, metrics[metrics["agent.td"] == "decomposed"], "iteration", loss, "agent")
        axes.set_yscale("log")
    study.save("losses", figure)


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
