"""A run's three tables while it trains. Each file is replaced whole, so a reader never sees half a row."""

import time
from typing import Any

import pandas as pd

from jaxrec.runtime.cluster import is_main_process
from jaxrec.store.folder import RunFolder
from jaxrec.training.settings import RunSettings

Rows = list[dict[str, Any]]
WRITING_SHARE = 0.02  # of the time, at most, goes on keeping the files current between checkpoints


class Tables:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.results = folder, folder.read("results")
        self.logs = {name: folder.read(name) for name in ("metrics", "curves")}
        self.pending: dict[str, Rows] = {name: [] for name in self.logs}
        self.next_flush = 0.0

    def closed(self, runs: range, iterations: int) -> bool:
        rows = self.results.loc[runs]
        return bool((rows["status"].isin(["finished", "failed"]) & (rows["iteration"] == iterations)).all())

    def reopen(self, iterations: int) -> None:
        """Runs that finished a shorter total must not be averaged with those that reach this one."""
        short = (self.results["status"] == "finished") & (self.results["iteration"] < iterations)
        self.results.loc[short, "status"] = "running"

    def add(self, table: str, runs: range, iteration: int, rows: Rows) -> Rows:
        rows = [{"run": run, "iteration": iteration} | row for run, row in zip(runs, rows, strict=True)]
        self.pending[table] += rows
        return rows

    def update(self, runs: range, rows: Rows) -> None:
        """Changes these runs' results. The files follow, unless they were written a moment ago."""
        changes = pd.DataFrame(rows, index=runs)
        self.results = self.results.reindex(columns=self.results.columns.union(changes.columns, sort=False))
        self.results.loc[runs, changes.columns] = changes
        if time.monotonic() >= self.next_flush:
            self.flush()

    def rewind(self, runs: range, iteration: int, settings: RunSettings) -> None:
        """Keeps just the rows that an uninterrupted run would have made by `iteration`."""
        for name, every in (("metrics", settings.log_every), ("curves", settings.evaluate_every)):
            table = self.logs[name]
            at = table["iteration"]
            made = (at <= iteration) & ((at % every == 0) | (at == settings.iterations)) & (iteration > 0)
            self.logs[name] = table[made | ~table["run"].isin(runs)]

    def flush(self) -> None:
        started = time.monotonic()
        for name, rows in self.pending.items():
            if rows:
                parts = [table for table in (self.logs[name], pd.DataFrame(rows)) if len(table)]
                self.logs[name] = pd.concat(parts).sort_values(["run", "iteration"], ignore_index=True)
                rows.clear()
        for name, table in {**self.logs, "results": self.results}.items() if is_main_process() else []:
            self.folder.write(name, table)
        self.next_flush = started + (time.monotonic() - started) / WRITING_SHARE
