"""Times each verb from a cold command line, and warm in Python."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxrec
from jaxrec.bench.generated import generated_simulator
from jaxrec.bench.measure import SAMPLE_SECONDS, measured
from jaxrec.core.errors import UserError
from jaxrec.store import checkpoints, lookup
from jaxrec.store.simulator import Simulator


def time_verbs(env: str | None) -> pd.DataFrame:
    """Each verb runs twice and the second time counts, so compiled programs come from the cache."""
    simulator = lookup.find(env) if env else generated_simulator()
    if not isinstance(simulator, Simulator):
        raise UserError("The verbs suite needs a fitted simulator.")
    rows: list[dict[str, Any]] = []

    def both(verb: str, command: Callable | None, call: Callable | None, repeats: int = 1) -> None:
        """`command` maps the turn to its words, and `call` gets a new path to write to."""
        row: dict[str, Any] = {"verb": verb}
        for turn in "12":
            if command:
                with measured() as used:
                    words = [sys.executable, "-m", "jaxrec", *command(turn).split()]
                    subprocess.run(words, cwd=folder, check=True, capture_output=True)
                sampled = used["seconds"] > 2 * SAMPLE_SECONDS
                row |= {"command_s": used["seconds"], "command_gb": used["peak_gb"] if sampled else np.nan}
            if call:
                with measured() as used:
                    for _ in range(repeats):
                        call(f"{folder}/python-{len(rows)}-{turn}")
                row["python_s"] = used["seconds"] / repeats
        rows.append(row)

    with tempfile.TemporaryDirectory() as folder:
        simulator.save(Path(folder, "sim"))
        both("--help", lambda _: "--help", None)
        both("fit demo", lambda turn: f"fit demo --out fit{turn}", lambda out: jaxrec.fit("demo", out))
        both(
            "train, 2 seeds of 100 iterations",
            lambda turn: f"train --env sim --seeds 2 --iterations 100 --out run{turn}",
            lambda out: jaxrec.train(simulator, seeds=2, iterations=100, out=out, progress=False),
        )
        run = jaxrec.load(Path(folder, "run1"))
        both(
            "resume for 100 more",
            lambda turn: f"train --resume run2 --iterations {100 + 100 * int(turn)}",
            lambda out: jaxrec.resume(run, 100 + 100 * int(out[-1]), progress=False),
        )
        _, state = run.state(0)
        both("save a checkpoint", None, lambda out: checkpoints.save(Path(out), 1, jax.device_get(state), 1))
        both("load a checkpoint", None, lambda _: run.state(0))
        both("evaluate", lambda _: "evaluate run1", lambda _: run.evaluate())
        items = np.array(simulator.ids.items)
        histories = items[np.random.default_rng(0).integers(len(items), size=(20_000, 50))].tolist()
        both(
            "recommend, 1 user",
            lambda _: f"recommend run1 --history {items[0]}",
            lambda _: run.recommend(histories[0]),
            repeats=200,
        )
        both("recommend, 20,000 users", None, lambda _: run.recommend(histories))
        both("export", lambda turn: f"export run1 --out policy{turn}", lambda out: run.policy().export(out))
        both(
            "simulate, 10,000 users",
            lambda turn: f"simulate --env sim --users 10000 --out log{turn}.csv",
            lambda out: jaxrec.simulate(simulator, 10_000, f"{out}.csv"),
        )
        both(
            "report",
            lambda turn: f"report run1 --out report{turn}.html",
            lambda out: jaxrec.report(run, f"{out}.html"),
        )
    return pd.DataFrame(rows)
