"""The verb that compares runs."""

from collections.abc import Iterable
from pathlib import Path

from jaxrec.api.run import Run, RunLike, load
lazy from jaxrec.reporting.report import write_report


def report(runs: RunLike | Iterable[RunLike], out: str | Path) -> None:
    """Writes an HTML report, or the comparison table alone for a .md, .csv or .tex file."""
    write_report([load(run) for run in ([runs] if isinstance(runs, str | Path | Run) else runs)], Path(out))
