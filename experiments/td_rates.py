"""Figure 9: the learning rates of V and Q, for decomposed hac."""

from experiments.td_common import Study, bands, over_seeds, panels, reference_lines

RATES = [1e-5, 1e-3, 1e-1]


def main(study: Study) -> None:
    run = study.sweep("rates", "hac", {"run.seeds": 2}, v_rate=RATES, q_rate=RATES)
    study.save("rates", over_seeds(run.results, run.swept))
    figure, (axes,) = panels(1, 1)
    labelled = run.results.assign(q=run.results["agent.q_rate"].map("Q rate {:g}".format))
    bands(axes, labelled, "agent.v_rate", "reward", "q")
    reference_lines(axes, run)
    axes.set(xscale="log", title="hac")
    study.save("rates", figure)


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
