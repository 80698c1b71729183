"""Lines up the tables of several runs and sweeps as one experiment."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from jaxrec.core.errors import UserError
from jaxrec.evaluation.environments import SESSIONS, environment_numbers
from jaxrec.evaluation.results import environment_keys, group_numbers, reference_columns, setting_columns
from jaxrec.evaluation.statistics import summarise
from jaxrec.reporting.labels import distinct, group_labels, listed, setting_text
from jaxrec.reporting.pooling import exact_text, pool_numbers, training_recipes, without_repeated_seeds
from jaxrec.reporting.protocols import RunTables


@dataclass(frozen=True)
class Study:
    """Several folders seen as one experiment.

    `results` stacks their results, each seed of a setting once. It adds `source` (the folder's place in
    `runs`), `name` (of the folders that hold the setting) and distinct labels for each `setting` and
    `environment`. `keys` are the columns that describe a setting.
    """

    runs: Sequence[RunTables]
    names: list[str]
    keys: list[str]
    results: pd.DataFrame

    @classmethod
    def of(cls, runs: Sequence[RunTables]) -> Self:
        if not runs:
            raise UserError("Name at least one run.")
        names = distinct(setting_text(run.name) for run in runs)
        tables = [run.results for run in runs]
        swept = list(dict.fromkeys(key for run in runs for key in run.swept))
        described = list(
            dict.fromkeys([*(key for table in tables for key in setting_columns(table)), *swept])
        )
        keys = ["name"] * (len(runs) > 1) + described
        env_keys = sorted(
            {"env", *environment_keys([*swept, *(key for run in runs for key in run.settings)])}
        )
        results = pd.concat(
            [
                _with_settings(table, run, [*described, *env_keys, SESSIONS]).assign(source=source)
                for source, (run, table) in enumerate(zip(runs, tables, strict=True))
            ],
            ignore_index=True,
        )

        part = group_numbers(results, ["source", *described])  # one setting of one folder
        exact = results[env_keys].map(functools.cache(exact_text)).replace("", None)
        environment = environment_numbers(results.assign(**exact), part)
        setting = pool_numbers(results, part, _recipes(runs, results, part, environment))
        results = without_repeated_seeds(_with_common_references(results, environment), setting)
        setting, environment = setting[results.index], environment[results.index]

        folder = results["source"].map(names.__getitem__)
        results["name"] = setting.map(folder.groupby(setting).unique().map(listed))
        varying = [key for key in keys if results[key].nunique(dropna=False) > 1] or described
        results["setting"] = _distinct_by_row(group_labels(results[varying], setting), setting)
        results["environment"] = _environment_labels(results[env_keys], environment, folder)
        return cls(runs, names, keys, results.reset_index(drop=True))

    @property
    def environments(self) -> list[str]:
        return list(self.results["environment"].unique())

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """All folders' curves, with `source` beside `run`."""
        return _stacked([run.curves for run in self.runs])

    @functools.cached_property
    def metrics(self) -> pd.DataFrame:
        """All folders' training metrics, with `source` beside `run`."""
        return _stacked([run.metrics for run in self.runs])

    def summary(self) -> pd.DataFrame:
        """A row per setting, the best of each environment first."""
        settings = self.results.groupby("setting", sort=False).first().reset_index()
        keys = ["environment"] * (len(self.environments) > 1) + self.keys
        reached = self.results.groupby("setting", sort=False)["iteration"].max().reset_index(drop=True)
        scores = summarise(self.results, "setting").drop(columns="setting")
        table = pd.concat([settings[keys], reached.astype("Int64"), scores], axis=1)
        order = pd.DataFrame(
            {"environment": group_numbers(settings, ["environment"]), "worse": -table["mean"]}
        )
        return table.loc[order.sort_values(["environment", "worse"]).index].reset_index(drop=True)


def summary_table(runs: Sequence[RunTables]) -> pd.DataFrame:
    """The comparison table: `summarise` for each setting, the best of each environment first."""
    return Study.of(runs).summary()


def _with_settings(results: pd.DataFrame, run: RunTables, keys: Sequence[str]) -> pd.DataFrame:
    """A folder's results, with a column for each key that the folder holds fixed."""
    fixed = {key: run.settings.get(key, float("nan")) for key in keys if key not in results}
    return results.assign(
        **{k: v if pd.api.types.is_number(v) else setting_text(v) for k, v in fixed.items()}
    )


def _recipes(
    runs: Sequence[RunTables], results: pd.DataFrame, part: pd.Series, environment: pd.Series
) -> list[Hashable]:
    """For each part, its environment and how it was trained."""
    firsts = results[~part.duplicated()]
    if len(runs) == 1:
        return list(range(len(firsts)))  # a folder's own settings all differ
    trainings = [
        recipe for source, rows in firsts.groupby("source") for recipe in training_recipes(runs[source], rows)
    ]
    return list(zip(environment[firsts.index], trainings, strict=True))


def _with_common_references(results: pd.DataFrame, environment: pd.Series) -> pd.DataFrame:
    """Gives all runs of an environment the references that were measured on the most sessions."""
    columns = [*reference_columns(results), "gap_se"]
    most_first = results.sort_values(SESSIONS, ascending=False, kind="stable")
    return results.assign(**most_first[columns].groupby(environment).transform("first"))


def _environment_labels(settings: pd.DataFrame, environment: pd.Series, folder: pd.Series) -> pd.Series:
    """The name and the settings that differ. Where those are alike, a folder tells the environments apart."""
    varying = [key for key in settings if key == "env" or settings[key].nunique() > 1]
    labels = group_labels(settings[varying], environment)
    with_folder = labels + " (as in " + folder.groupby(environment).first() + ")"
    return _distinct_by_row(labels.mask(labels.duplicated(keep=False), with_folder), environment)


def _distinct_by_row(labels: pd.Series, group: pd.Series) -> pd.Series:
    return group.map(dict(zip(labels.index, distinct(labels), strict=True)))


def _stacked(logs: list[pd.DataFrame]) -> pd.DataFrame:
    filled = [log.assign(source=source) for source, log in enumerate(logs) if not log.empty]
    return pd.concat(filled or [pd.DataFrame(columns=["source", "run", "iteration"], dtype=int)])
