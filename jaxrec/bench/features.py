"""Times fitting each feature of a user, and working it out for a batch."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

import jaxrec
from jaxrec.bench.measure import measured
from jaxrec.features import FEATURE_NAMES, fit_features

USERS = 1024


def time_features(env: str | None, given: Mapping[str, Any]) -> pd.DataFrame:
    """By default in RecoGym. Fitting includes whatever it compiles."""
    world = jaxrec.environment(env or "recogym", {k: v for k, v in given.items() if k.startswith("env.")})
    histories, items = np.asarray(world.training_histories()), len(world.catalogue.items)
    return pd.DataFrame([_time_feature(name, histories, items) for name in FEATURE_NAMES])


def _time_feature(name: str, histories: np.ndarray, items: int) -> dict[str, Any]:
    batch = histories[:USERS]
    with measured() as whole:
        with measured() as fitting:
            feature = jax.block_until_ready(fit_features(name, histories, items))
        with measured() as compiling:
            transform = jax.jit(type(feature).transform).lower(feature, batch).compile()
        for _ in range(2):  # the first call meets cold memory
            with measured() as steady:
                jax.block_until_ready(transform(feature, batch))
    return {
        "feature": name,
        "fit_s": fitting["seconds"],
        "compile_s": compiling["seconds"],
        "users_per_s": len(batch) / steady["seconds"],
        "peak_gb": whole["peak_gb"],
    }
