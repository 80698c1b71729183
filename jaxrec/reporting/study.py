"""Lines up the tables of several runs and sweeps, and names their settings and environments."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import pandas as pd

from jaxrec.core.errors import UserError
from jaxrec.evaluation.statistics import environments, group_numbers, summarise

SELF_EXPLAINING = ("name", "env", "agent", "agent.td")  # "hac" needs no "agent=" before it


class RunTables(Protocol):
    """What a report needs of a loaded run or sweep. docs/reports.md lists the columns."""

    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> Mapping[str, Any]:
        """Every setting under its dotted key."""

    @property
    def swept(self) -> Sequence[str]:
        """The keys that vary between the rows of `results`."""

    @property
    def results(self) -> pd.DataFrame:
        """A row per run: its seed, swept values, status, last greedy figures and references."""

    @property
    def curves(self) -> pd.DataFrame:
        """The greedy figures by `run` and `iteration`."""

    @property
    def metrics(self) -> pd.DataFrame:
        """Training rewards and losses by `run` and `iteration`."""


@dataclass(frozen=True)
class Study:
    """Several runs seen as one experiment.

    `results` stacks their results and adds `source` (a place in `runs`) and the distinct labels `name`,
    `setting` and `environment`. `keys` are the columns that tell one setting from another.
    """

    runs: Sequence[RunTables]
    names: list[str]
    keys: list[str]
    results: pd.DataFrame

    @classmethod
    def of(cls, runs: Sequence[RunTables]) -> Self:
        if not runs:
            raise UserError("Name at least one run.")
        names = _distinct(setting_text(run.name) for run in runs)
        swept = [key for run in runs for key in run.swept]
        keys = list(dict.fromkeys(["name"] * (len(runs) > 1) + ["agent", "agent.td", *swept]))
        env_keys = sorted({"env"} | {key for run in runs for key in run.settings if key.startswith("env.")})
        tables = [
            _with_settings(run, [*swept, *env_keys]).assign(source=source, name=name)
            for source, (run, name) in enumerate(zip(runs, names, strict=True))
        ]
        results = pd.concat(tables, ignore_index=True)
        varying = [key for key in keys if results[key].nunique(dropna=False) > 1] or ["agent", "agent.td"]
        varying_env = [key for key in env_keys if key == "env" or results[key].nunique() > 1]
        results["setting"] = _labels(results[varying], group_numbers(results, keys))
        results["environment"] = _labels(results[varying_env], environments(results, keys))
        return cls(runs, names, keys, results)

    @property
    def environments(self) -> list[str]:
        return list(self.results["environment"].unique())

    def summary(self) -> pd.DataFrame:
        """A row per setting, the best of each environment first."""
        keys = ["environment"] * (len(self.environments) > 1) + self.keys
        table = summarise(self.results, keys)
        reached = self.results["iteration"].groupby(group_numbers(self.results, keys)).max()
        table.insert(len(keys), "iteration", reached.astype("Int64"))
        order = pd.DataFrame({"environment": environments(table, keys), "worse": -table["mean"]})
        return table.loc[order.sort_values(["environment", "worse"]).index].reset_index(drop=True)


def summary_table(runs: Sequence[RunTables]) -> pd.DataFrame:
    """The comparison table: `summarise` for each setting of each run, the best of each environment first."""
    return Study.of(runs).summary()


def setting_text(value: Any, digits: int = 6) -> str:
    """A setting's value as it would be typed; nothing for one that does not apply."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(setting_text, value))}]"
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return str(value).lower()
    if pd.api.types.is_float(value):
        return str(int(value)) if value.is_integer() and abs(value) < 1e12 else f"{value:.{digits}g}"
    return str(value).encode(errors="replace").decode()  # a folder's name need not be valid UTF-8


def _with_settings(run: RunTables, keys: Sequence[str]) -> pd.DataFrame:
    """A run's results, with a column for each key that it holds fixed."""
    fixed = {key: run.settings.get(key, float("nan")) for key in keys if key not in run.results}
    return run.results.assign(
        **{k: v if pd.api.types.is_number(v) else setting_text(v) for k, v in fixed.items()}
    )


def _labels(columns: pd.DataFrame, group: pd.Series) -> pd.Series:
    """Names each row's group by the values that the whole group shares."""
    grouped = columns.groupby(group)
    shared = grouped.first().astype(object).where(grouped.nunique() == 1)
    return group.map(dict(enumerate(_distinct(map(_label, shared.to_dict("records"))))))


def _label(values: Mapping[str, Any]) -> str:
    texts = {key: setting_text(value, digits=4) for key, value in values.items()}
    return ", ".join(
        text if key in SELF_EXPLAINING else f"{key.removeprefix('agent.')}={text}"
        for key, text in texts.items()
        if text
    )


def _distinct(labels: Iterable[str]) -> list[str]:
    """Numbers repeats, as in "run", "run (2)", so that two things are never merged by their name."""
    taken: dict[str, None] = {}
    for label in labels:
        free, copy = label, 1
        while free in taken:
            copy += 1
            free = f"{label} ({copy})"
        taken[free] = None
    return list(taken)
