"""Does modelling choice help where items were shown at random? Coat (Schnabel et al., 2016) has such ratings.

Simulators are fitted to the ratings that people picked themselves. Each user's randomly shown coats are then
ranked by the simulator's oracle, and by the default policy trained in it.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score, roc_auc_score

import jaxrec
from experiments.common import Experiment
from experiments.td_common import QUICK
from jaxrec.envs import Observation

MODELS = [("choice and liking", True), ("liking alone", False)]
LIKED, ITERATIONS, FITS = 4, 3000, 5


@dataclass(frozen=True)
class Coat(Experiment):
    data: Path | None

    @classmethod
    def options(cls, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--data", type=Path, help="the folder of train.ascii; --quick needs none")

    def matrix(self, name: str) -> np.ndarray:
        if self.quick:  # made-up ratings in the same layout, where 0 is no rating
            random = np.random.default_rng(len(name))
            return random.integers(1, 6, (40, 130)) * (random.random((40, 130)) < 0.25)
        if self.data is None:
            raise SystemExit("Give --data, the folder of Coat's files.")
        return np.loadtxt(self.data / f"{name}.ascii")


def ranked(scores: np.ndarray, shown: np.ndarray) -> dict[str, float]:
    """Means over the users who liked some but not all of their coats in `shown` [U, N]."""
    rows = [
        (own[ratings > 0], ratings[ratings > 0] >= LIKED) for own, ratings in zip(scores, shown, strict=True)
    ]
    mixed = [(own, liked) for own, liked in rows if 0 < liked.sum() < len(liked)]
    return {
        "ndcg_at_5": np.mean([ndcg_score([liked], [own], k=5) for own, liked in mixed]),
        "auc": np.mean([roc_auc_score(liked, own) for own, liked in mixed]),
    }


def scores_of(coat: Coat, log: pd.DataFrame, choice: bool, seed: int) -> dict[str, pd.DataFrame]:
    """The oracle's and the policy's scores, by user and item."""
    tables = {
        f"{role}s": pd.DataFrame(coat.matrix(f"{role}_features")).add_prefix("f").reset_index(names=role)
        for role in ("user", "item")
        if not coat.quick
    }
    settings = {"data": {"holdout": 0, "min_interactions": 1}, "model": {"choice": choice, "seed": seed}}
    simulator = jaxrec.fit(log, settings=settings, **tables)
    with tempfile.TemporaryDirectory() as folder:
        size = QUICK if coat.quick else {"run.iterations": ITERATIONS, "run.first_seed": seed}
        policy = jaxrec.train(simulator, settings=size, seeds=1, out=f"{folder}/run", progress=False).policy()

    events, length = simulator.events, policy.catalogue.history_length
    clicks = [events.item[a:b][events.click[a:b]] for a, b in zip(events.start, events.end, strict=True)]
    histories = np.stack([np.pad(own, (length, 0), constant_values=-1)[-length:] for own in clicks])
    observation = Observation(np.arange(len(clicks)), histories)
    found = {
        "oracle": simulator.tables.response.click_logits(observation),
        "policy": policy.agent.scores(policy.weights, policy.catalogue, observation),
    }
    users, items = (list(map(int, ids)) for ids in (simulator.ids.users, simulator.ids.items))
    return {name: pd.DataFrame(np.asarray(scores), users, items) for name, scores in found.items()}


def main(coat: Coat) -> None:
    picked = coat.matrix("train")
    shown = coat.matrix("test") * (picked == 0)
    users, items = np.nonzero(picked)
    log = pd.DataFrame({"user": users, "item": items, "rating": picked[users, items]})
    counting = {
        "random": np.zeros(picked.shape),
        "popular": np.tile((picked >= LIKED).sum(0), (len(picked), 1)),
    }
    rows = [{"ranker": name, "model": "none"} | ranked(scores, shown) for name, scores in counting.items()]
    for seed in range(1 if coat.quick else FITS):
        shuffled = log.sample(frac=1, random_state=seed)  # the ratings have no times, and ids are no order
        for model, choice in MODELS[: 1 if coat.quick else None]:
            for name, scores in scores_of(coat, shuffled, choice, seed).items():
                whole = scores.reindex(index=range(picked.shape[0]), columns=range(picked.shape[1]))
                rows.append({"ranker": name, "model": model} | ranked(whole.fillna(-1e9).to_numpy(), shown))
    table = pd.DataFrame(rows).groupby(["ranker", "model"], sort=False).agg(["mean", "std"]).round(4)
    coat.save_table("real_coat", table.set_axis(map("_".join, table.columns), axis=1).reset_index())


if __name__ == "__main__":
    main(Coat.from_command_line(__doc__))
