"""Finds the settings that several folders have in common, so that their seeds can be pooled."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxrec.core.config import parse_value
from jaxrec.evaluation.environments import ROUNDING, SESSIONS
from jaxrec.evaluation.results import UNFINISHED, environment_keys, setting_columns
from jaxrec.reporting.labels import ALL_DIGITS, setting_text
from jaxrec.reporting.protocols import RunTables, SettingsByRun

# These choose the seeds and say how a run is measured and stored. They do not change what a seed learns.
BOOKKEEPING = frozenset(
    {"run.seeds", "run.first_seed", "run.log_every", "run.evaluate_every", "run.curve_sessions", SESSIONS}
    | {"run.checkpoint_every", "run.tensorboard", "run.memory_gb", "run.keep_gb"}
)


def exact_text(value: Any) -> str:
    """Text that is equal for equal values. A results table holds a list as text, and `settings` as a list."""
    parsed = parse_value(value) if isinstance(value, str) else value
    return setting_text(parsed if isinstance(parsed, list) else value, ALL_DIGITS)


def training_recipes(run: RunTables, rows: pd.DataFrame) -> list[Hashable]:
    """For some rows of `run.results`, values that are equal only if the same training was asked for.

    The environment is left out. Where some settings are not known, the value equals no other.
    """
    if isinstance(run, SettingsByRun):
        return [_recipe(run.settings_of(number)) for number in rows["run"]]
    if rows["agent"].nunique() > 1:  # `settings` then lacks whatever only some of the learners have
        return [object() for _ in range(len(rows))]
    own_values = rows[list(dict.fromkeys([*setting_columns(rows), *run.swept]))].to_dict("records")
    return [_recipe({**run.settings, **own}) for own in own_values]


def pool_numbers(results: pd.DataFrame, part: pd.Series, recipes: list[Hashable]) -> pd.Series:
    """Numbers each run's pool. A *part* is one setting of one folder, and `recipes` has an entry for each.

    Parts with equal recipes are pooled, unless a seed ended differently in them. Then something differs that
    the settings do not show, such as the learner's code, and the user will want to compare the two.
    """
    ended = results[~results["status"].isin(UNFINISHED)]
    rewards: dict[int, dict[int, float]] = defaultdict(dict)  # by part and seed
    for number, seed, reward in zip(part[ended.index], ended["seed"], ended["reward"], strict=True):
        rewards[number][seed] = reward
    pools: dict[Hashable, list[int]] = defaultdict(list)  # each is known by its first part
    pool_of = {}
    for number, recipe in enumerate(recipes):
        pool = next((n for n in pools[recipe] if _consistent(rewards[n], rewards[number])), number)
        if pool == number:
            pools[recipe].append(number)
        rewards[pool] |= rewards[number]
        pool_of[number] = pool
    return pd.Series(pd.factorize(part.map(pool_of))[0], index=results.index)


def without_repeated_seeds(results: pd.DataFrame, pool: pd.Series) -> pd.DataFrame:
    """Where several folders hold one seed of a pool, keeps that of the folder in which it got furthest."""
    runs = results[["source", "seed", "iteration"]].assign(
        pool=pool, ended=~results["status"].isin(UNFINISHED)
    )
    furthest_first = runs.sort_values(["ended", "iteration"], ascending=False, kind="stable")
    kept_source = furthest_first.groupby(["pool", "seed"])["source"].transform("first")
    return results[results["source"] == kept_source[results.index]]


def _recipe(settings: Mapping[str, Any]) -> Hashable:
    keys = settings.keys() - BOOKKEEPING - set(environment_keys(settings))
    return frozendict({key: text for key in keys if (text := exact_text(settings[key]))})


def _consistent(rewards: Mapping[int, float], others: Mapping[int, float]) -> bool:
    seeds = rewards.keys() & others.keys()
    return np.allclose([rewards[s] for s in seeds], [others[s] for s in seeds], ROUNDING, equal_nan=True)
