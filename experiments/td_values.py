"""Each critic against the true values of its policy: hac as the noise grows, others at their defaults."""

import jax
import pandas as pd

import jaxrec
from experiments.td_common import Study
from jaxrec.evaluation.values import measure_values, value_errors


def critic_errors(run: jaxrec.Run, quick: bool) -> pd.DataFrame:
    """A row for each critic of each run."""
    rows = []
    for result in run.results.query("status == 'finished'").to_dict("records"):
        loop, state = run.state(result["run"])
        size = {"states": 8, "rollouts": 2} if quick else {"rollouts": 16}
        critics = measure_values(loop, state.learner, jax.random.key(result["seed"]), **size)
        rows += [
            result | {"sigma": round(float(loop.agent.sigma), 4), "critic": name} | value_errors(valued)
            for name, valued in critics.items()
        ]
    return pd.DataFrame(rows)


def main(study: Study) -> None:
    runs = [study.sigmas(), *(study.learner(name) for name in ("a2c", "dqn", "ddpg") if not study.quick)]
    errors = pd.concat([critic_errors(run, study.quick) for run in runs])
    grouped = errors.groupby(["agent", "sigma", "agent.td", "critic"], sort=False)
    study.save(
        "values", grouped[["true", "bias", "rmse"]].mean().assign(rmse_sd=grouped["rmse"].std()).reset_index()
    )


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
