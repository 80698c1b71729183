"""Summaries, paired comparisons and model selection over a table with a row per run.

A *setting* is one combination of the `by` columns. The seed is the unit of evidence: where a setting holds
several runs of one seed, they are averaged first. Only finished runs are scored, and the rest are counted.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special  # imports several times faster than scipy.stats, and every run draws a curve

from jaxrec.core.errors import UserError, unknown

Columns = str | Sequence[str]
REFERENCES = ["random", "popular", "constant", "oracle"]  # spelt out, so that reports need no JAX
QUANTILE = 0.975  # of a two-sided 95% interval
RESAMPLES = 4000
CLEAR_GAP = 2.0  # standard errors by which `oracle` must beat `constant` for a share of the gap to mean much


def summarise(results: pd.DataFrame, by: Columns, metric: str = "reward") -> pd.DataFrame:
    """A row per setting, in order of appearance. The references are rewards, so only `reward` gets them."""
    results, by = _checked(results, by, metric)
    setting = group_numbers(results, by)
    per_seed = [row[~np.isnan(row)] for row in _seed_scores(results, setting, metric)]
    table = pd.concat(
        [
            _first_rows(results[by], setting),
            pd.DataFrame({"seeds": [len(scores) for scores in per_seed]}),
            _left_out(results, setting, metric),
            pd.DataFrame(map(_describe, per_seed), columns=["mean", "sd", "iqm", "low", "high"]),
        ],
        axis=1,
    )
    if metric != "reward":
        return table
    beside = results[[*REFERENCES, "gap_se"]].groupby(setting).mean()
    gap = beside["oracle"] - beside["constant"]
    share = (table["mean"] - beside["constant"]) / gap.where(gap > CLEAR_GAP * beside["gap_se"])
    return table.join(beside[REFERENCES]).assign(gap_share=share)


def compare(
    results: pd.DataFrame,
    by: Columns,
    metric: str = "reward",
    *,
    baseline: Any = None,
    within: Columns = (),
) -> pd.DataFrame:
    """Paired t-tests over the seeds that both settings finished. `difference` is `setting` minus `versus`.

    Every pair is tested, the leader's first, unless `baseline` (a value of the one `by` column, or a mapping
    of columns to values) names the setting to hold the others against. Settings that differ in a `within`
    column are never paired. `p` and the interval hold for one comparison chosen beforehand; `p_holm` is
    corrected for all the rows returned.
    """
    results, within = _checked(results, within, metric)
    by = [key for key in _checked(results, by, metric)[1] if key not in within]
    setting = group_numbers(results, within + by)
    settings = _first_rows(results[within + by], setting)
    scores = _seed_scores(results, setting, metric)

    ranked = pd.DataFrame(scores).mean(axis=1).sort_values(ascending=False, kind="stable").index.to_numpy()
    a, b = (ranked[side] for side in np.triu_indices(len(ranked), k=1))
    family = group_numbers(settings, within).to_numpy()
    wanted = family[a] == family[b]
    if baseline is not None:
        is_baseline = _find_baseline(settings[by], baseline)
        wanted &= is_baseline[a] != is_baseline[b]
        a, b = np.where(is_baseline[a], b, a), np.where(is_baseline[a], a, b)
    a, b = a[wanted], b[wanted]

    names = _names(settings[by])
    tests = _paired_tests(scores[a] - scores[b])
    left_out = _left_out(results, setting, metric)
    return pd.concat(
        [
            settings[within].iloc[a].reset_index(drop=True),
            pd.DataFrame({"setting": names[a], "versus": names[b]}),
            tests.assign(p_holm=holm(tests["p"].to_numpy())),
            pd.DataFrame(left_out.to_numpy()[a] + left_out.to_numpy()[b], columns=left_out.columns),
        ],
        axis=1,
    )


def select_best(results: pd.DataFrame, by: Columns, metric: str = "reward") -> pd.DataFrame:
    """Picks the highest setting on the first half of the seeds, and summarises it on the others.

    There is a row for each environment that has a winner, since rewards from two cannot be ranked.
    A setting is `skipped`, and not among the `candidates`, unless it finished all the picking seeds.
    """
    results, by = _checked(results, by, metric)
    setting, environment = group_numbers(results, by), environments(results, by)
    picking = _picking_runs(results["seed"], setting, environment)
    runs = pd.DataFrame({"setting": setting, "environment": environment, "score": _scores(results, metric)})
    runs = runs.assign(seed=results["seed"], missing=runs["score"].isna())[picking]
    tried = runs.groupby("setting").agg(
        environment=("environment", "first"),
        pick_seeds=("seed", "nunique"),
        pick_mean=("score", "mean"),
        incomplete=("missing", "any"),
    )
    if tried.empty:
        raise UserError("Picking a setting and scoring it on other seeds needs at least 2 seeds of each.")
    if tried["incomplete"].all():
        raise UserError("No setting has finished all of the seeds that the best one is picked on.")
    rivals = tried.groupby("environment")["incomplete"]
    tried["skipped"] = rivals.transform("sum")
    tried["candidates"] = rivals.transform("size") - tried["skipped"]
    winners = sorted(tried[~tried["incomplete"]].groupby("environment")["pick_mean"].idxmax())

    held_out = results[~picking & setting.isin(winners)]
    scored = summarise(held_out.loc[setting[held_out.index].sort_values().index], by, metric)
    picked = tried.loc[winners, ["candidates", "skipped", "pick_seeds", "pick_mean"]].reset_index(drop=True)
    return pd.concat([scored[by], picked, scored.drop(columns=by)], axis=1)


def interval(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A 95% bootstrap interval of the mean over the first axis, the seeds. One seed gives NaN.

    A plain percentile interval of 3 seeds holds the true mean only about 3 times in 4, so it is widened by
    the factor that turns a normal interval into Student's. The factor tends to 1 as seeds are added.
    """
    n, mean = len(scores), scores.mean(axis=0)
    if n < 2:
        return mean * np.nan, mean * np.nan
    below, above = np.quantile(_resampling_weights(n) @ (scores - mean), [1 - QUANTILE, QUANTILE], axis=0)
    widen = special.stdtrit(n - 1, QUANTILE) / special.ndtri(QUANTILE) * np.sqrt(n / (n - 1))
    return mean + widen * below, mean + widen * above


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's step-down correction, which bounds the chance of any false finding. NaN is not a test."""
    tests = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    corrected = np.full(len(p), np.nan)
    corrected[tests] = np.maximum.accumulate(p[tests] * np.arange(len(tests), 0, -1)).clip(max=1)
    return corrected


def environments(results: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """Numbers each run's environment. Settings share one when their references score the same."""
    rewards = results[REFERENCES].groupby(group_numbers(results, by)).transform("mean")
    return group_numbers(rewards.round(5), REFERENCES)


def group_numbers(table: pd.DataFrame, by: Sequence[str]) -> pd.Series:
    """Numbers the combinations of the `by` columns in order of appearance. A missing value is a value."""
    if not by:
        return pd.Series(0, index=table.index)
    numbers = table.groupby(list(by), dropna=False, observed=True).ngroup()
    return pd.Series(pd.factorize(numbers)[0], index=table.index)


def check_metric(table: pd.DataFrame, metric: str) -> None:
    """Refuses a name that is not a column of numbers."""
    if metric not in (known := table.select_dtypes("number").columns):
        raise unknown("metric", metric, known)


def _checked(results: pd.DataFrame, by: Columns, metric: str) -> tuple[pd.DataFrame, list[str]]:
    if results.empty:
        raise UserError("The table of results has no runs.")
    by = [by] if isinstance(by, str) else list(dict.fromkeys(by))
    for key in by:
        if key not in results:
            raise unknown("column", key, results.columns)
    check_metric(results, metric)
    return results.reset_index(drop=True), by


def _scores(results: pd.DataFrame, metric: str) -> pd.Series:
    scores = results[metric].astype(float)
    return scores.where((results["status"] == "finished") & np.isfinite(scores))


def _seed_scores(results: pd.DataFrame, setting: pd.Series, metric: str) -> np.ndarray:
    """Settings by seeds, with NaN where no run finished."""
    return _scores(results, metric).groupby([setting, results["seed"]]).mean().unstack().to_numpy()


def _left_out(results: pd.DataFrame, setting: pd.Series, metric: str) -> pd.DataFrame:
    """Counts each setting's unscored runs. One that ends without a finite score has failed too."""
    unfinished = results["status"].isin(["running", "waiting"])
    failed = _scores(results, metric).isna() & ~unfinished
    return pd.DataFrame({"failed": failed, "unfinished": unfinished}).groupby(setting).sum()


def _first_rows(table: pd.DataFrame, setting: pd.Series) -> pd.DataFrame:
    return table[~setting.duplicated()].reset_index(drop=True)


def _describe(scores: np.ndarray) -> list[float]:
    n = len(scores)
    if n == 0:
        return [np.nan] * 5
    middle = np.sort(scores)[n // 4 : n - n // 4]
    sd = scores.std(ddof=1) if n > 1 else np.nan
    return [scores.mean(), sd, middle.mean(), *map(float, interval(scores))]


@functools.lru_cache(maxsize=8)
def _resampling_weights(n: int) -> np.ndarray:
    """Seeded by nothing but `n`, so a setting's interval does not depend on its neighbours in the table."""
    return np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), size=RESAMPLES) / n


def _paired_tests(differences: np.ndarray) -> pd.DataFrame:
    """A t-test for each row of per-seed differences."""
    rows = pd.DataFrame(differences)
    pairs, mean, error = rows.count(axis=1), rows.mean(axis=1), rows.sem(axis=1)
    freedom = (pairs - 1).where(pairs > 1).astype(float)
    t = (mean / error).where(mean != 0, 0.0)  # identical settings: no evidence, rather than 0 / 0
    margin = special.stdtrit(freedom, QUANTILE) * error
    p = 2 * special.stdtr(freedom, -t.abs())
    low, high = mean - margin, mean + margin
    return pd.DataFrame({"pairs": pairs, "difference": mean, "low": low, "high": high, "p": p})


def _names(settings: pd.DataFrame) -> np.ndarray:
    """The value of the only column, or "key=value, ..." for those that vary."""
    if settings.shape[1] == 1:
        return settings.iloc[:, 0].to_numpy()
    varying = settings.loc[:, settings.nunique(dropna=False) > 1]
    rows = varying.to_dict("index").values()
    return np.array(
        [", ".join(f"{k}={v}" for k, v in row.items() if pd.notna(v) and v != "") for row in rows]
    )


def _find_baseline(settings: pd.DataFrame, baseline: Any) -> np.ndarray:
    values = baseline if isinstance(baseline, Mapping) else dict.fromkeys(settings.columns[:1], baseline)
    for key in values.keys() - set(settings.columns):
        raise unknown("column", key, settings.columns)
    found = (settings[list(values)] == pd.Series(values, dtype=object)).all(axis=1)
    if (count := len(settings[found].drop_duplicates())) != 1:
        keys = ", ".join(settings.columns)
        raise UserError(f"The baseline {baseline!r} matches {count} settings of {keys}; it must match one.")
    return found.to_numpy()


def _picking_runs(seed: pd.Series, setting: pd.Series, environment: pd.Series) -> pd.Series:
    """Marks the runs in the lower half of the seeds that all of an environment's settings have."""
    settings_with_seed = setting.groupby([environment, seed]).transform("nunique")
    shared = settings_with_seed == setting.groupby(environment).transform("nunique")
    place = seed.where(shared).groupby(environment).rank(method="dense")
    return place <= place.groupby(environment).transform("max") // 2
