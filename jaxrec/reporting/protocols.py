"""What plots and reports need of a run."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import pandas as pd


class RunTables(Protocol):
    """What a report needs of a loaded run or sweep. docs/reports.md lists the columns."""

    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings that all rows of `results` share, by dotted key."""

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


@runtime_checkable
class SettingsByRun(Protocol):
    """An optional addition to `RunTables`, without which a sweep over learners cannot be pooled."""

    def settings_of(self, run: int) -> Mapping[str, Any]:
        """Every setting of the row of `results` with this `run` number, by dotted key."""


@runtime_checkable
class InSimulator(Protocol):
    """An optional addition to `RunTables`, for the panel on how far the simulator can be trusted."""

    @property
    def simulator_report(self) -> Mapping[str, Any] | None: ...
