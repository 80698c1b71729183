"""Compares learners on RecoGym: Figure 6 of the value-distribution paper.

Every learner gets the same random search on the tuning seed, and its best draw is run on other seeds.
Greedy policies are scored on the states of a uniform log: one set for tuning, and another for reporting.
A second table gives `neighbours` far more impressions, to see whether the flips can be learned.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array
from matplotlib.figure import Figure

from experiments.common import Experiment
from jaxrec import Loop
from jaxrec.agents import AGENTS, Agent
from jaxrec.envs.recogym import RecoGym, logged_states, regret, true_ctr
from jaxrec.envs.recogym.dynamics import Users
from jaxrec.store.source import Generated
from jaxrec.sweeps.planning import make_plan

FIXED = ("random", "popularity", "last-viewed")
SEARCHES = {
    "ucb": {"agent.alpha": "log:0.003:1"},
    "linucb": {"agent.alpha": "log:0.01:1", "agent.ridge": "log:1:300"},
    "logistic": {"agent.sigma": "log:0.05:1", "agent.rate": "log:0.003:0.05"},
    "qr-dqn": {"agent.sigma": "log:0.005:0.05", "agent.q_rate": "log:1e-5:2e-4"},
}
TUNING_SEED = 1000
BATCH = 64


class Budget(NamedTuple):
    impressions: int
    sessions: int
    seeds: int
    draws: int = 0


_init, _advance = jax.jit(Loop.init), jax.jit(Loop.advance, donate_argnums=1)


@jax.jit
def score(env: RecoGym, agent: Agent, learner: Any, users: Users) -> dict[str, Array]:
    """The greedy policy's true click rate, and its regret for each impression."""
    item = agent.recommend(agent.policy(learner), env.catalogue, users.observation(), 1)[0][:, 0]
    return {"ctr": true_ctr(env, users, item).mean(), "regret": regret(env, users, item).mean()}


def train(env: RecoGym, agent: Agent, budget: Budget, seed: int, users: Users) -> dict[str, float]:
    """`training_ctr` is the share of clicks among the impressions spent on learning."""
    if agent.name in FIXED:
        figures = score(env, agent, agent.init(jax.random.key(seed), env.catalogue), users)
    else:
        loop = Loop(env, agent, budget.sessions, BATCH)
        state = _advance(loop, _init(loop, seed), 0, budget.impressions // budget.sessions)
        figures = score(env, agent, state.learner, users)
        figures["training_ctr"] = state.totals["train_reward"].value / state.totals["train_depth"].value
    return {name: float(value) for name, value in figures.items()}


def report(env: RecoGym, agent: Agent, budget: Budget, users: Users) -> dict[str, Any]:
    runs = pd.DataFrame([train(env, agent, budget, seed, users) for seed in range(budget.seeds)])
    return {"learner": agent.name, "seeds": budget.seeds, **runs.mean(), "ctr_error": runs["ctr"].sem()}


def compare(
    source: Generated, settings: Any, searches: dict, budget: Budget, users: list[Users]
) -> pd.DataFrame:
    env, (tuning, reported) = jax.device_put(source.env(settings)), users
    rows = [report(env, AGENTS[name](), budget, reported) for name in FIXED]
    for name, ranges in searches.items():
        plan = make_plan(source, {"agent": name} | settings.flat("env"), {}, ranges, budget.draws)
        agents = [point.agent for point in plan.points]
        best = agents[np.argmax([train(env, one, budget, TUNING_SEED, tuning)["ctr"] for one in agents])]
        chosen = " ".join(f"{key}={best.flat('agent')[key]:g}" for key in ranges)
        rows.append(report(env, best, budget, reported) | {"settings": chosen})
    return pd.DataFrame(
        [*rows, {"learner": "oracle", "ctr": rows[0]["ctr"] + rows[0]["regret"], "regret": 0}]
    )


def flips(envs: list[RecoGym], budget: Budget, users: Users) -> pd.DataFrame:
    """`envs` share a world, and differ in the size of the organic log that says which items are alike."""
    return pd.DataFrame(
        {"training_users": env.settings.training_users, "impressions": budget.impressions}
        | report(env, AGENTS["neighbours"](), budget, users)
        for env in envs
    )


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    titles = {"ctr": "Figure 6: true CTR, %", "regret": "Regret for each impression, points"}
    for axes, (metric, title) in zip(figure.subplots(1, 2, sharey=True), titles.items(), strict=True):
        bars = axes.barh(table["learner"], 100 * table[metric], xerr=100 * table["ctr_error"].fillna(0))
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.margins(x=0.15)
        axes.set_title(title)
    axes.invert_yaxis()
    return figure


def main(experiment: Experiment) -> None:
    source, settings = Generated(RecoGym), experiment.settings
    env = source.env(settings)
    count = 128 if experiment.quick else 4096
    users = [logged_states(env, jax.random.key(stream), count) for stream in (1, 2)]
    if experiment.quick:  # compiling is all that it costs, so it trains one learner
        table = compare(source, settings, {"logistic": SEARCHES["logistic"]}, Budget(8192, 64, 2, 2), users)
    else:
        table = compare(source, settings, SEARCHES, Budget(780_000, 256, 5, 3), users)
    experiment.save_table("recogym_learners", table)
    experiment.save_figure("recogym_learners", draw(table))
    if not experiment.quick:
        envs = [env, source.env(settings.replace(training_users=100_000))]
        experiment.save_table("recogym_flips", flips(envs, Budget(20_000_000, 1024, 2), users[1]))


if __name__ == "__main__":
    main(Experiment.from_command_line(__doc__))
