"""Compares features through a random forest, and by their own scores: Figures 4 and 5 of the
value-distribution paper.

Three separate sets of users: features are fitted on the environment's training log, the forest and the
tuning use a second log, and every reported figure comes from a third.
"""

import itertools
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sklearn.ensemble import RandomForestClassifier

from experiments.common import Experiment, uniform_log
from jaxrec.envs.recogym import RecoGym, final_views, logged_states
from jaxrec.evaluation.ranking import hits
from jaxrec.features import FEATURE_NAMES, EntiretyPlan, fit_features

QUICK_NAMES = ("counts", "svd-5", "entirety")
DECAYS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9)
BLENDS = (0.0, 1e-6, 1e-3, 0.01, 0.1, 1.0)
METRICS = ("hr5", "hr2", "ctr")


class Examples(NamedTuple):
    history: np.ndarray  # [U, H]
    view: np.ndarray  # [U] the view that came next


class Test(NamedTuple):
    """The first rows of `history` precede a view; the others precede an impression."""

    history: np.ndarray  # [U + B, H]
    view: np.ndarray  # [U]
    chances: np.ndarray  # [B, N] true click probabilities

    def measure(self, scores: np.ndarray) -> dict[str, float]:
        """Means and standard errors over users. Tied items share the first place."""
        before_view, before_impression = np.split(np.asarray(scores), [len(self.view)])
        best = before_impression == before_impression.max(1, keepdims=True)
        ctr = (self.chances * best).sum(1) / best.sum(1)
        samples = hits(before_view, self.view, 5), hits(before_view, self.view, 2), ctr
        figures = {}
        for metric, sample in zip(METRICS, samples, strict=True):
            figures |= {metric: round(sample.mean(), 5), f"{metric}_error": round(stats.sem(sample), 5)}
        return figures


def make_test(env: RecoGym, users: int) -> Test:
    history, view = final_views(uniform_log(env, users, seed=2))
    state = logged_states(env, jax.random.key(3), users // 4)
    chances = np.asarray(env.chance(env.click_logits(state)))
    return Test(np.concatenate([history, state.history]), view, chances)


def forest_scores(train: np.ndarray, view: np.ndarray, test: np.ndarray, items: int) -> np.ndarray:
    """[B, N] a forest's probabilities of the next view. Every feature gets the same settings."""
    forest = RandomForestClassifier(n_estimators=10, min_samples_leaf=3, random_state=0).fit(train, view)
    scores = np.zeros((len(test), items), np.float32)
    scores[:, forest.classes_] = forest.predict_proba(test)
    return scores


def tune(plan: EntiretyPlan, examples: Examples) -> EntiretyPlan:
    """The decay and blend with the best HR@5 on `examples`."""
    sublinear = np.asarray(plan.sublinear.scores(examples.history))
    recency = {d: np.asarray(plan.recency.replace(decay=d).scores(examples.history)) for d in DECAYS}
    decay, blend = max(
        itertools.product(DECAYS, BLENDS),
        key=lambda pair: hits(recency[pair[0]] + pair[1] * sublinear, examples.view, 5).mean(),
    )
    return plan.replace(recency=plan.recency.replace(decay=decay), blend=blend)


def compare(env: RecoGym, names: tuple[str, ...], users: int) -> pd.DataFrame:
    items = env.settings.num_products
    train, test = Examples(*final_views(uniform_log(env, users, seed=1))), make_test(env, users)
    rows = []

    def record(name: str, method: str, scores: np.ndarray | jax.Array) -> None:
        everyone = np.broadcast_to(scores, (len(test.history), items))
        rows.append({"features": name, "method": method, **test.measure(everyone)})

    record("random", "direct", np.zeros(items))
    record("popularity", "direct", env.catalogue.popularity)
    for name in names:
        feature = fit_features(name, env.histories, items)
        features = np.asarray(
            jax.jit(type(feature).transform)(feature, np.vstack([train.history, test.history]))
        )
        known, unseen = np.split(features, [len(train.view)])
        record(name, "forest", forest_scores(known, train.view, unseen, items))
        scores = jax.jit(type(feature).scores)
        record(name, "direct", scores(feature, test.history))
        if isinstance(feature, EntiretyPlan):
            tuned = tune(feature, train)
            label = f"entirety (decay {tuned.recency.decay:g}, blend {tuned.blend:g})"
            record(label, "direct", scores(tuned, test.history))
    return pd.DataFrame(rows)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    titles = ("Figure 4: HR@5", "HR@2", "Figure 5: CTR")
    for axes, metric, title in zip(figure.subplots(1, 3, sharey=True), METRICS, titles, strict=True):
        for method, rows in table.groupby("method"):
            axes.errorbar(rows[metric], rows["features"], xerr=rows[f"{metric}_error"], fmt="o", label=method)
        axes.set_title(title)
        axes.grid(alpha=0.3)
    axes.invert_yaxis()
    axes.legend()
    return figure


def main(experiment: Experiment) -> None:
    names, users = (QUICK_NAMES, 300) if experiment.quick else (FEATURE_NAMES, 10_000)
    table = compare(RecoGym.create(experiment.settings), names, users)
    experiment.save_table("recogym_features", table)
    experiment.save_figure("recogym_features", draw(table))


if __name__ == "__main__":
    main(Experiment.from_command_line(__doc__))
