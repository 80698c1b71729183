"""Figure 7: decomposed learners with and without β."""

import pandas as pd

from experiments.td_common import Study, over_seeds, panels, reference_lines
from jaxrec.evaluation.statistics import compare


def main(study: Study) -> None:
    parts = []
    for name in study.among("hac", "a2c", "dqn", "ddpg"):
        run, without = study.learner(name), study.sweep(f"{name}-without-beta", name, {"agent.beta": False})
        parts += [
            run.results.query("`agent.td` == 'decomposed'").assign(beta="with"),
            without.results.assign(beta="without"),
        ]
    results = pd.concat(parts, ignore_index=True)
    table = over_seeds(results, ["agent", "beta"])
    study.save("beta", table.merge(compare(results, "beta", within=["agent"])[["agent", "p"]]))

    figure, (axes,) = panels(1, 1)
    wide = table.pivot(index="agent", columns="beta")
    wide["reward"].plot.bar(ax=axes, yerr=wide["sd"], rot=0, ylabel="reward").legend(
        title="β", loc="lower right"
    )
    reference_lines(axes, run)
    study.save("beta", figure)


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
