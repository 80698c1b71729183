"""`jaxrec bench`: named suites of timings."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxrec.agents import AGENTS, TDAgent
from jaxrec.bench.features import time_features
from jaxrec.bench.table import time_table
from jaxrec.bench.training import time_training
from jaxrec.bench.verbs import time_verbs
from jaxrec.bench.worlds import time_worlds
from jaxrec.core.config import flatten
from jaxrec.core.errors import unknown

SUITES = ("paper", "learners", "scaling", "accelerator", "features", "verbs", "worlds", "table")


def cases(suite: str) -> list[dict[str, Any]]:
    """Each case changes the paper's shape. `items`, `history` and `learn` are keys of the benchmark alone.

    The first two always take a generated simulator of that size.
    """
    if suite == "paper":
        return [{"seeds": 1}, {"seeds": 8}]
    if suite == "learners":
        modes = [
            {"agent": name, "td": td}
            for name, agent in AGENTS.items()
            if issubclass(agent, TDAgent)
            for td in dict.fromkeys([agent.td, "standard"])
        ]
        others = [{"agent": name} for name, agent in AGENTS.items() if not issubclass(agent, TDAgent)]
        variants: list[dict[str, Any]] = [{"agent.quantiles": 16}, {"agent.encoder": "sasrec"}]
        worlds: list[dict[str, Any]] = [{"env.repeats": False}, {"env.boredom": 1}, {"env": "recogym"}]
        return [*modes, *others, *variants, *worlds]
    if suite == "scaling":
        return [
            *({"seeds": n} for n in (2, 4, 32)),
            *({"sessions": n, "batch": n} for n in (128, 1024, 4096)),
            *({"history": n} for n in (10, 200)),
            *({"items": n} for n in (3260, 30_000, 300_000)),
        ]
    return [
        {"seeds": 1},
        {"seeds": 64},
        {"seeds": 256},
        {"sessions": 4096, "batch": 4096},
        {"sessions": 65_536, "learn": False},
    ]


def run_suites(
    suites: list[str], env: str | None, given: Mapping[str, Any], iterations: int | None
) -> dict[str, pd.DataFrame]:
    """A table for each suite asked for. `given` settings override the suite's."""
    for suite in set(suites) - {*SUITES, "all"}:
        raise unknown("suite", suite, (*SUITES, "all"))
    return {
        suite: _run(suite, env, flatten(given), iterations)
        for suite in SUITES
        if suite in suites or ("all" in suites and suite != "table")  # which takes a CPU a quarter of an hour
    }


def _run(suite: str, env: str | None, given: dict[str, Any], iterations: int | None) -> pd.DataFrame:
    if suite == "verbs":
        return time_verbs(env)
    if suite == "features":
        return time_features(env, given)
    if suite == "worlds":
        return time_worlds(env, given)
    if suite == "table":
        return time_table(env, given, iterations)
    changed = [({"env": env} if env else {}) | flatten(case) | given for case in cases(suite)]
    distinct = {repr(sorted(case.items())): case for case in changed}
    return pd.DataFrame([time_training(case, iterations) for case in distinct.values()])
