"""`jaxrec bench`: named suites of timings."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxrec.agents import AGENTS, TDAgent
from jaxrec.bench.training import time_training
from jaxrec.bench.verbs import time_verbs
from jaxrec.config import flatten
from jaxrec.errors import unknown

SUITES = ("paper", "learners", "scaling", "accelerator", "verbs")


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
        return [*modes, *others, {"agent.quantiles": 16}, {"agent.encoder": "sasrec"}, {"env": "recogym"}]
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


def run_suite(
    suite: str, env: str | None, given: Mapping[str, Any], iterations: int | None
) -> dict[str, pd.DataFrame]:
    """A table for each suite asked for. `given` settings override the suite's."""
    if suite not in (*SUITES, "all"):
        raise unknown("suite", suite, (*SUITES, "all"))
    tables = {}
    for name in SUITES if suite == "all" else [suite]:
        if name == "verbs":
            tables[name] = time_verbs(env)
            continue
        changed = [({"env": env} if env else {}) | flatten(case) | flatten(given) for case in cases(name)]
        distinct = {repr(sorted(case.items())): case for case in changed}
        tables[name] = pd.DataFrame([time_training(case, iterations) for case in distinct.values()])
    return tables
