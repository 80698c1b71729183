"""Figure 5 and Table 2: hac's reward, β and α as the exploration noise grows."""

from experiments.td_common import Study, bands, over_seeds, panels, reference_lines


def main(study: Study) -> None:
    run = study.sigmas()
    figure, (axes,) = panels(1, 1)
    bands(axes, run.results, "agent.sigma", "reward", "agent.td")
    reference_lines(axes, run)
    axes.set(xscale="log", title="hac")
    study.save("sigma", figure)

    logged = ["train_reward", "beta", "alpha", "beta_ess"]
    late = run.metrics[run.metrics["iteration"] > run.settings["run.iterations"] / 2]
    results = run.results.join(late.groupby("run")[logged].mean(), on="run")
    study.save("sigma", over_seeds(results, ["agent.td", "agent.sigma"], *logged))


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
