"""Summaries, paired comparisons and model selection over a table with a row per run.

A *setting* is one combination of the `by` columns. The seed is the unit of evidence: where a setting holds
several runs of one seed, they are averaged first. Only finished runs are scored, and the rest are counted.
"""

import math
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxrec.core.errors import UserError, unknown
from jaxrec.evaluation.environments import environment_numbers
from jaxrec.evaluation.inference import Bounds, PairedTests, holm, interval
from jaxrec.evaluation.results import (
    PLANNER,
    REAL_FIGURES,
    REAL_REFERENCES,
    UNFINISHED,
    bounds_of,
    check_metric,
    group_numbers,
    reference_columns,
)

type Columns = str | Sequence[str]

CLEAR_GAP = 2.0  # standard errors by which `oracle` must beat `constant` for a share of the gap to mean much
BLOCK = 2**16  # per-seed differences that are held in memory at once


def summarise(results: pd.DataFrame, by: Columns, metric: str = "reward") -> pd.DataFrame:
    """A row per setting, in order of appearance. The references are rewards, so only `reward` gets them."""
    results, by = _checked(results, by, metric)
    setting = group_numbers(results, by)
    scores = _seed_scores(results, setting, metric)
    bounds, per_seed = bounds_of(metric, scores), [row[~np.isnan(row)] for row in scores]
    table = pd.concat(
        [
            _first_rows(results[by], setting),
            pd.DataFrame({"seeds": [len(row) for row in per_seed]}),
            _left_out(results, setting, metric),
            pd.DataFrame(
                [_describe(row, bounds) for row in per_seed], columns=["mean", "sd", "iqm", "low", "high"]
            ),
        ],
        axis=1,
    )
    if metric != "reward":
        return table
    references = reference_columns(results)
    beside = results[[*references, "gap_se"]].groupby(setting).mean()
    gap = beside.filter(["oracle", PLANNER]).max(axis=1) - beside["constant"]
    share = (table["mean"] - beside["constant"]) / gap.where(gap > CLEAR_GAP * beside["gap_se"])
    real = results.filter(["ndcg", "recall", *REAL_REFERENCES]).where(
        _scores(results, metric).notna(), axis=0
    )
    return table.join(beside[references]).assign(gap_share=share).join(real.groupby(setting).mean())


def compare(
    results: pd.DataFrame,
    by: Columns,
    metric: str = "reward",
    *,
    baseline: Any = None,
    within: Columns = (),
) -> pd.DataFrame:
    """Paired t-tests over the seeds that both settings finished. `difference` is `setting` minus `versus`.

    Every pair is tested, those of the best setting first, unless `baseline` (a value of the one `by` column,
    or a mapping of columns to values) names the setting to hold the others against. Settings that differ in
    a `within` column are never paired. `p` and the interval hold for one comparison chosen beforehand;
    `p_holm` is corrected for all the rows returned.
    """
    comparison = Comparison(results, by, metric, baseline=baseline, within=within)
    if comparison.spans_environments():
        warnings.warn(
            "Some pairs join settings from different environments, so their difference is not the learners' "
            "alone. To leave those pairs out, pass `within` the columns that tell the environments apart.",
            stacklevel=2,
        )
    return comparison.table()


class Comparison:
    """The tests of `compare`, held as a few numbers a pair, so that a report can tabulate only some.

    `most_tests` bounds the work in each `within` group. A group whose settings squared exceed it tests only
    the pairs of its best few settings. The other pairs are `untested`, and `p_holm` still counts them.
    """

    def __init__(
        self,
        results: pd.DataFrame,
        by: Columns,
        metric: str,
        *,
        baseline: Any = None,
        within: Columns = (),
        most_tests: int = sys.maxsize,
    ) -> None:
        self.results, self.within = _checked(results, within, metric)
        self.by = [key for key in _checked(results, by, metric)[1] if key not in self.within]
        self.metric, self.setting = metric, group_numbers(self.results, self.within + self.by)
        self.settings = _first_rows(self.results[self.within + self.by], self.setting)
        self.scores = _seed_scores(self.results, self.setting, metric)
        self.group = group_numbers(self.settings, self.within).to_numpy()

        is_baseline = None if baseline is None else _find_baseline(self.settings[self.by], baseline)
        self.first, self.second, self.untested = _choose_pairs(
            self.scores, self.group, is_baseline, most_tests
        )
        blocks = 1 + len(self.first) * self.scores.shape[1] // BLOCK
        sides = zip(np.array_split(self.first, blocks), np.array_split(self.second, blocks), strict=True)
        tests = [PairedTests.of(self.scores[first] - self.scores[second]) for first, second in sides]
        self.tests = PairedTests(*map(np.concatenate, zip(*tests, strict=True)))
        self.p = self.tests.p_values()

    def spans_environments(self) -> bool:
        environment = _first_rows(environment_numbers(self.results, self.setting), self.setting).to_numpy()
        return bool(np.any(environment[self.first] != environment[self.second]))

    def first_rows(self, count: int) -> np.ndarray:
        """The first `count` pairs of each `within` group, among those that have a seed in common."""
        rows = pd.Series(np.flatnonzero(self.tests.pairs))
        return rows.groupby(self.group[self.first[rows]]).head(count).to_numpy()

    def table(self, rows: np.ndarray | slice = slice(None)) -> pd.DataFrame:
        """The chosen pairs. `p_holm` is corrected for the others too."""
        first, second = self.first[rows], self.second[rows]
        tests = PairedTests(*(field[rows] for field in self.tests))
        low, high = tests.interval(bounds_of(self.metric, self.scores))
        names = pd.Series(_names(self.settings[self.by])).array
        left_out = _left_out(self.results, self.setting, self.metric)
        table = self.settings[self.within].iloc[first].reset_index(drop=True)
        columns = (
            {"setting": names[first], "versus": names[second]}
            | {"pairs": tests.pairs, "difference": tests.mean, "low": low, "high": high}
            | {"p": self.p[rows], "p_holm": holm(self.p, self.untested)[rows]}
            | {name: count.to_numpy()[first] + count.to_numpy()[second] for name, count in left_out.items()}
        )
        return pd.concat([table, pd.DataFrame(columns)], axis=1)


def select_best(
    results: pd.DataFrame, by: Columns, metric: str = "reward", *, within: Columns = ()
) -> pd.DataFrame:
    """Picks the highest setting on the first half of the seeds, and summarises it on the others.

    There is a row for each environment that has a winner, since rewards from two cannot be ranked. Settings
    that differ in a `within` column do not compete either. A setting is `skipped`, and not among the
    `candidates`, unless it finished all the picking seeds. A real figure is picked on validation rows.
    """
    results, within = _checked(results, within, metric)
    by = list(dict.fromkeys(within + _checked(results, by, metric)[1]))
    setting = group_numbers(results, by)
    apart = {"within": group_numbers(results, within), "environment": environment_numbers(results, setting)}
    group = group_numbers(pd.DataFrame(apart), list(apart))
    picking = _picking_runs(results["seed"], setting, group)
    scores = _scores(results, "validation_ndcg" if metric in REAL_FIGURES else metric)
    runs = pd.DataFrame({"setting": setting, "group": group, "seed": results["seed"], "score": scores})
    seeds = runs[picking].groupby(["setting", "group", "seed"], as_index=False)["score"].mean(skipna=False)
    tried = seeds.groupby("setting").agg(group=("group", "first"), pick_seeds=("seed", "size"))
    tried["pick_mean"] = seeds.groupby("setting")["score"].mean(skipna=False)
    if tried.empty:
        raise UserError(
            "Picking a setting and scoring it on other seeds needs at least 2 seeds that all settings have."
        )
    if tried["pick_mean"].isna().all():
        raise UserError("No setting has finished all of the seeds that the best one is picked on.")
    rivals = tried.groupby("group")["pick_mean"]
    tried["candidates"] = rivals.transform("count")
    tried["skipped"] = rivals.transform("size") - tried["candidates"]
    winners = sorted(tried.dropna().groupby("group")["pick_mean"].idxmax())

    held_out = results[~picking & setting.isin(winners)]
    scored = summarise(held_out.loc[setting[held_out.index].sort_values().index], by, metric)
    picked = tried.loc[winners, ["candidates", "skipped", "pick_seeds", "pick_mean"]].reset_index(drop=True)
    return pd.concat([scored[by], picked, scored.drop(columns=by)], axis=1)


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
    unfinished = results["status"].isin(UNFINISHED)
    failed = _scores(results, metric).isna() & ~unfinished
    return pd.DataFrame({"failed": failed, "unfinished": unfinished}).groupby(setting).sum()


def _first_rows(table: pd.DataFrame, setting: pd.Series) -> pd.DataFrame:
    return table[~setting.duplicated()].reset_index(drop=True)


def _describe(scores: np.ndarray, bounds: Bounds) -> list[float]:
    n = len(scores)
    if n == 0:
        return [np.nan] * 5
    middle = np.sort(scores)[n // 4 : n - n // 4]
    sd = scores.std(ddof=1) if n > 1 else np.nan
    return [scores.mean(), sd, middle.mean(), *map(float, interval(scores, bounds))]


def _choose_pairs(
    scores: np.ndarray, group: np.ndarray, is_baseline: np.ndarray | None, most: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """The two settings of each pair, and how many pairs were left out to keep within `most` a group.

    The order is by the rank of the better setting, and then by that of the other.
    Pairs are made group by group, so that the work follows their number and not the square of the settings.
    """
    ranked = pd.DataFrame(scores).mean(axis=1).sort_values(ascending=False, kind="stable").index.to_numpy()
    pairs, left_out = [], 0
    for ranks in pd.Series(ranked).groupby(group[ranked]).indices.values():
        if is_baseline is None:
            best = min(len(ranks), max(1, most // len(ranks)))
            pairs.append(ranks[np.stack(np.triu_indices(best, k=1, m=len(ranks)))])
            left_out += math.comb(len(ranks) - best, 2)
        else:
            marked = is_baseline[ranked[ranks]]
            pairs.append(np.reshape(np.meshgrid(ranks[~marked], ranks[marked]), (2, -1)))
    sides = np.concatenate(pairs, axis=1)
    first, second = ranked[sides[:, np.argsort(sides.min(axis=0), kind="stable")]]
    return first, second, left_out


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


def _picking_runs(seed: pd.Series, setting: pd.Series, group: pd.Series) -> pd.Series:
    """Marks the runs in the lower half of the seeds that all of a group's settings have."""
    settings_with_seed = setting.groupby([group, seed]).transform("nunique")
    shared = settings_with_seed == setting.groupby(group).transform("nunique")
    place = seed.where(shared).groupby(group).rank(method="dense")
    return place <= place.groupby(group).transform("max") // 2
