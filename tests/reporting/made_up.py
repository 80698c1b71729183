"""Made-up runs and sweeps with known rewards."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

REFERENCES = {"random": 2.0, "popular": 9.0, "constant": 12.0, "oracle": 14.0, "gap_se": 0.1}
SETTINGS = {
    "env": "demo",
    "agent": "hac",
    "agent.td": "decomposed",
    "agent.sigma": 0.1,
    "agent.critic_widths": (256, 64),
}


@dataclass
class Run:
    name: str
    settings: dict[str, Any]
    swept: list[str]
    results: pd.DataFrame
    curves: pd.DataFrame
    metrics: pd.DataFrame

    def stop(self, runs, status, at=500):
        """Makes some runs "failed", "running" or "waiting"."""
        rows = self.results["run"].isin(runs)
        self.results.loc[rows, ["status", "iteration"]] = status, 0 if status == "waiting" else at
        if status != "running":
            self.results.loc[rows, "reward"] = np.nan
        if status == "failed":
            self.results.loc[rows, "failed_at"] = at
        last = -1 if status == "waiting" else at
        self.curves, self.metrics = (
            log[~log["run"].isin(runs) | (log["iteration"] <= last)] for log in (self.curves, self.metrics)
        )
        return self


class RunWithPoints(Run):
    """A run that also tells the settings that only some of its learners have."""

    def settings_of(self, run):
        row = self.results.loc[run]
        return self.settings | row[self.swept].to_dict() | self.by_learner.get(row["agent"], {})

    @classmethod
    def of(cls, run, by_learner):
        made = cls(**vars(run))
        made.by_learner = by_learner
        return made


def results_of(rewards):
    """Finished results from {agent: [the reward of each seed]}."""
    rows = [
        {"agent": agent, "seed": seed, "reward": float(reward), "status": "finished", **REFERENCES}
        for agent, values in rewards.items()
        for seed, reward in enumerate(values)
    ]
    return pd.DataFrame(rows)


def make_run(name="run", grid=None, seeds=3, points=11, settings=None, references=None, first_seed=0):
    """A sweep over `grid`, whose later settings score higher, or a plain run."""
    rng = np.random.default_rng(first_seed)
    grid, settings = grid or {}, SETTINGS | (settings or {})
    combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    rows = [
        {"seed": seed, "agent": settings["agent"], "agent.td": settings["agent.td"], **values}
        | {"reward": 10 + 3 * place / len(combinations) + rng.normal(0, 0.2)}
        for place, values in enumerate(combinations)
        for seed in range(first_seed, first_seed + seeds)
    ]
    results = pd.DataFrame(rows).rename_axis("run").reset_index()
    results = results.assign(status="finished", failed_at=np.nan, iteration=1000, depth=15.0)
    results = results.assign(**REFERENCES | (references or {}))
    iterations = pd.DataFrame({"iteration": np.linspace(0, 1000, points).astype(int)})
    curves = results[["run", "reward", "depth"]].merge(iterations, how="cross")
    to_learn = (1 - curves["iteration"] / 1000) ** 4
    curves["reward"] += (2 - curves["reward"] + rng.normal(0, 0.4, len(curves))) * to_learn
    metrics = curves[["run", "iteration"]].assign(
        train_reward=curves["reward"] - 1,
        train_depth=curves["reward"] + 4,
        loss_critic=to_learn + rng.uniform(0, 0.1, len(curves)),
        beta=np.nan,
    )
    return Run(name, settings, list(grid), results, curves, metrics)
