"""Tells from a results table which settings were measured in the same environment.

A name does not settle it: two simulators can have one name. The reference policies do, because they play
fixed sessions, so their rewards depend on nothing but the environment and the number of sessions.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrec.evaluation.results import environment_keys, reference_columns, shared_values

SESSIONS = "run.eval_sessions"
ROUNDING = 1e-4  # the relative difference in a reward that another machine's arithmetic can explain
NOISE = 4.0  # the standard errors of difference that playing other sessions can explain


class _Evidence(NamedTuple):
    """What a table says about one setting's environment."""

    values: dict[str, Any]  # its name and settings, as far as they are known
    rewards: np.ndarray  # of the references; NaN until they have played
    sessions: float
    error: float  # roughly the standard error of such a reward

    def agrees_with(self, other: _Evidence) -> bool:
        if any(other.values.get(key, value) != value for key, value in self.values.items()):
            return False
        distances = np.abs(self.rewards - other.rewards)
        played = ~np.isnan(distances)
        equal = (distances <= ROUNDING * np.abs(self.rewards))[played]
        within_noise = distances[played] <= NOISE * np.hypot(self.error, other.error)
        # On the same sessions the rewards should be equal. But on another machine rounding can turn one
        # click, which changes all later sessions of that reference. So only half of them must be equal.
        comparable = self.sessions != other.sessions or 2 * equal.sum() >= len(equal)
        return bool(comparable and np.all(equal | within_noise))


def environment_numbers(results: pd.DataFrame, setting: pd.Series) -> pd.Series:
    """Numbers each run's environment in order of appearance. `setting` numbers each run's setting.

    Besides the references, it reads the columns `env`, `env.*` and `run.eval_sessions`, where there are any.
    """
    evidence = _evidence(results, setting)
    # Comparing only settings that agree on the keys known for all keeps a sweep of environments linear.
    keys = [key for key in environment_keys(results) if all(key in one.values for one in evidence)]
    founders: dict[tuple, list[int]] = defaultdict(list)  # the first setting of each environment
    founder_of = {}
    # A setting whose references have not played agrees with many environments, so it must not found one.
    for number in sorted(range(len(evidence)), key=lambda n: np.isnan(evidence[n].rewards).all()):
        candidates = founders[tuple(evidence[number].values[key] for key in keys)]
        founder_of[number] = next(
            (n for n in candidates if evidence[n].agrees_with(evidence[number])), number
        )
        if founder_of[number] == number:
            candidates.append(number)
    return pd.Series(pd.factorize(setting.map(founder_of))[0], index=results.index)


def _evidence(results: pd.DataFrame, setting: pd.Series) -> list[_Evidence]:
    references = reference_columns(results)
    means = results.reindex(columns=[*references, "gap_se", "reward_var", SESSIONS]).groupby(setting).mean()
    # Tables hold no variance of a reference's reward, so the learner's stands in for it.
    errors = np.fmax(means["gap_se"], np.sqrt(means["reward_var"] / means[SESSIONS])).fillna(0)
    described = shared_values(results[environment_keys(results)], setting).to_dict("index").values()
    known = [{key: value for key, value in row.items() if pd.notna(value)} for row in described]
    columns = known, means[references].to_numpy(float), means[SESSIONS].fillna(0), errors
    return [_Evidence(*fields) for fields in zip(*columns, strict=True)]
