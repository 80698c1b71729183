"""Next-view HR@5 of the two best features, on ten times the users of `recogym_features`."""

import jax
import numpy as np
import pandas as pd
from scipy import stats

from experiments.common import Experiment, uniform_log
from experiments.recogym_features import Examples, tune
from jaxrec.envs.recogym import RecoGym, final_views, generate_log
from jaxrec.evaluation.ranking import hits
from jaxrec.features import EntiretyPlan


def main(experiment: Experiment) -> None:
    env, users = RecoGym.create(experiment.settings), 300 if experiment.quick else 10_000
    plan = EntiretyPlan.fit(np.asarray(env.histories), env.settings.num_products)
    plan = tune(plan, Examples(*final_views(uniform_log(env, users, seed=1))))
    chunks = [final_views(chunk) for chunk in generate_log(env, 10 * users, seed=4)]
    history, view = map(np.concatenate, zip(*chunks, strict=True))
    rows = []
    for name, feature in {"recency": plan.recency, "entirety": plan}.items():
        scores = jax.jit(type(feature).scores)
        batches = zip(np.array_split(history, 10), np.array_split(view, 10), strict=True)
        hit = np.concatenate([hits(scores(feature, before), after, 5) for before, after in batches])
        rows.append({"features": name, "users": len(hit), "hr5": hit.mean(), "hr5_error": stats.sem(hit)})
    experiment.save_table("recogym_hit_rate", pd.DataFrame(rows))


if __name__ == "__main__":
    main(Experiment.from_command_line(__doc__))
