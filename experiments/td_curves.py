"""Figures 3 and 4: curves of reward, depth, minimum and variance, for hac and a2c."""

from experiments.td_common import Study, bands, panels, reference_lines, with_settings

FIGURES = ("reward", "depth", "reward_min", "reward_var")


def main(study: Study) -> None:
    learners = study.among("hac", "a2c")
    figure, grid = panels(len(learners), len(FIGURES))
    for row, name in enumerate(learners):
        run, line = study.learner(name), grid[row * len(FIGURES) :]
        for axes, y in zip(line, FIGURES, strict=False):
            bands(axes, with_settings(run, run.curves), "iteration", y, "agent.td")
            axes.set_title(name)
        reference_lines(line[0], run)
    study.save("curves", figure)


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
