"""Where planning pays: the best learner at its preset, and the same with a part taken away."""

import pandas as pd

from experiments.worlds_common import PARTIAL, QUICK_PAIR, WorldStudy, rewards

CASES = [
    ("recsim/interest-evolution", "slateq", {}),
    ("sardine/SingleItem-BoredInf", "ppo", {}),
    ("sardine/SlateTopK-Bored", "ppo", {}),
    ("sardine/SlateTopK-BoredInf", "ppo", {}),
    ("sardine/SlateTopK-Uncertain", "ppo", {}),
    (f"sardine/SlateTopK-Uncertain{PARTIAL}", "ppo", {}),
    ("sardine/SlateRerank-Bored", "ppo", {}),
    ("coat", "ppo", {}),
    ("recsim/interest-evolution", "slateq", {"agent.gamma": 0.0}),
    ("sardine/SlateTopK-BoredInf", "ppo", {"agent.gamma": 0.0}),
    ("sardine/SlateTopK-BoredInf", "ppo", {"agent.head": "top-k"}),
]


def main(study: WorldStudy) -> None:
    tables = []
    for world, agent, changes in [(*QUICK_PAIR, {})] if study.quick else CASES:
        if world in (study.worlds or [world]):
            changed = " ".join(f"{key}={value}" for key, value in changes.items()) or "preset"
            results = study.sweep(f"{agent}-{changed}", world, {"agent": [agent]}, changes)
            tables.append(rewards(world, results).assign(changed=changed))
    study.save_table("worlds_presets", pd.concat(tables))


if __name__ == "__main__":
    main(WorldStudy.from_command_line(__doc__))
