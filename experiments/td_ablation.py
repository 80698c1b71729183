"""What each addition to the plain learners brings, by taking it away."""

import pandas as pd

from experiments.td_common import Study, over_seeds

FROZEN = {"v_rate": 0, "q_rate": 0}
WITHOUT = {
    "hac": {
        "critic (frozen)": FROZEN,
        "supervision": {"supervision": 0},
        "item bias": {"item_rate": 0},
        "annealing and averaging": {"anneal": 0, "tau": 1},
    },
    "sqn": {"critic (frozen)": FROZEN},
    "dqn": {"per-item credit": {"credit": 0}},
    "ddpg": {"focus": {"focus": 0}},
}


def main(study: Study) -> None:
    parts = []
    for name in study.among(*WITHOUT):
        full = study.learner(name).results.query("`agent.td` == 'decomposed' and seed < 3")
        parts.append(full.assign(without="nothing"))
        for what in study.among(*WITHOUT[name]):
            run = study.sweep(f"{name} without {what}", name, {"agent": WITHOUT[name][what], "run.seeds": 3})
            parts.append(run.results.assign(without=what))
    study.save("ablation", over_seeds(pd.concat(parts), ["agent", "without"]))


if __name__ == "__main__":
    main(Study.from_command_line(__doc__))
