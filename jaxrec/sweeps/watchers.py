"""Callbacks that come with jaxrec: the progress bar and TensorBoard."""

import contextlib
import importlib.util
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from rich import progress as bars
from rich.console import Console
lazy from tensorboardX import SummaryWriter

from jaxrec.core.errors import UserError
from jaxrec.core.files import sync
from jaxrec.runtime import compile_cache
from jaxrec.sweeps.runner import Callback, Progress
from jaxrec.training.settings import RunSettings


def users_own(callback: Callback) -> Callback:
    """A user's callback, whose own programs stay out of jaxrec's cache."""

    def call(progress: Progress) -> None:
        with compile_cache.paused():
            callback(progress)

    return call


@contextlib.contextmanager
def progress_bar() -> Iterator[Callback]:
    """A bar on a terminal or in a notebook. A log file gets a line at each point of the curve instead."""
    # A bar in a notebook needs ipywidgets. Without it rich shows only warnings, so plain lines are printed.
    console = Console(stderr=True, force_jupyter=None if find_spec("ipywidgets") else False)
    live = console.is_terminal or console.is_jupyter
    columns = (
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.description}"),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=console, transient=True, disable=not live, refresh_per_second=2
    ) as bar:
        task, reward = bar.add_task("compiling", total=1), np.nan

        def show(progress: Progress) -> None:
            nonlocal reward
            if rewards := [row["reward"] for row in progress.curves if np.isfinite(row["reward"])]:
                reward = float(np.mean(rewards))
            text = f"iteration {progress.iteration:,}  reward {reward:.2f}"
            text += f"  {progress.steps_per_second:,.0f} steps/s" if progress.steps_per_second else ""
            bar.update(task, completed=progress.done, description=text)
            if progress.curves and not live:
                left = bar.tasks[0].time_remaining
                console.print(
                    f"{progress.done:4.0%}  {text}" + (f"  {left:,.0f} s left" if left else ""),
                    highlight=False,
                )

        yield show


def require_tensorboard(settings: RunSettings) -> bool:
    """Whether TensorBoard output is asked for, in which case it must be installed."""
    if settings.tensorboard and not importlib.util.find_spec("tensorboardX"):
        raise UserError("run.tensorboard needs jaxrec's `tensorboard` extra: pip install tensorboardX")
    return settings.tensorboard


@contextlib.contextmanager
def tensorboard_writer(folder: Path) -> Iterator[Callback]:
    """Writes each run's metrics and curves under `folder`, keeping files open for one wave at a time."""
    writers: dict[int, SummaryWriter] = {}

    def close() -> None:
        while writers:
            writers.popitem()[1].close()

    def write(progress: Progress) -> None:
        if progress.runs[0] not in writers:
            close()
            writers.update(
                {run: SummaryWriter(str(folder / f"run-{run:04d}"), flush_secs=10) for run in progress.runs}
            )
        for prefix, rows in (("train", progress.metrics), ("greedy", progress.curves)):
            for row in rows:
                for name in row.keys() - {"run", "iteration"}:
                    if np.isfinite(row[name]):
                        writers[row["run"]].add_scalar(f"{prefix}/{name}", row[name], row["iteration"])

    try:
        yield write
    finally:
        close()
    if folder.exists():
        sync(folder)
