"""Times a column of the TD paper's Table 1: one sweep of every learner and mode, compiling included."""

import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax
import pandas as pd
from jax.experimental.compilation_cache import compilation_cache

import jaxrec
from jaxrec.bench.generated import generated_simulator
from jaxrec.bench.measure import measured
from jaxrec.bench.training import paper_shape
from jaxrec.store import lookup

LEARNERS = ["supervised", "dueling-dqn", "a2c", "dqn", "ddpg", "hac", "sqn"]


def time_table(env: str | None, given: Mapping[str, Any], iterations: int | None) -> pd.DataFrame:
    """60 runs of 30,000 iterations at the paper's shape, unless `given` or `iterations` say otherwise."""
    source = env or generated_simulator()
    choices: dict[str, Any] = {"agent": LEARNERS, "agent.td": ["standard", "decomposed"]}
    grid = {key: [given[key]] if key in given else values for key, values in choices.items()}
    settings = paper_shape(lookup.find(source)) | {"run.seeds": 5, **given}
    quiet = warnings.catch_warnings(action="ignore")  # not every learner has both modes
    with tempfile.TemporaryDirectory() as out, quiet, _nothing_cached(), measured() as used:
        run = jaxrec.sweep(source, grid=grid, iterations=iterations, settings=settings, out=f"{out}/run")
        found = {"runs": len(run.results), "iterations": run.settings["run.iterations"]}
        found["compile_s"] = run.timing["trace_seconds"] + run.timing["compile_seconds"]
    return pd.DataFrame([found | used])


@contextmanager
def _nothing_cached() -> Iterator[None]:
    def use_cache(enabled: bool) -> None:
        jax.config.update("jax_enable_compilation_cache", enabled)
        compilation_cache.reset_cache()

    before = jax.config.values["jax_enable_compilation_cache"]
    jax.clear_caches()
    use_cache(False)
    try:
        yield
    finally:
        use_cache(before)
