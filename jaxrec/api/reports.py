"""The verb that compares runs."""

from collections.abc import Iterable
from pathlib import Path

from jaxrec.api.run import Run, RunLike, load
from jaxrec.core.outputs import FileOutput
from jaxrec.runtime.verbs import verb
lazy from jaxrec.reporting.report import write_report


@verb()
def report(runs: RunLike | Iterable[RunLike], out: str | Path, *, force: bool = False) -> None:
    """Writes an HTML report, or the comparison table alone for a .md, .csv or .tex file.

    It replaces an earlier report that is unchanged, and any other file only with `force`.
    """
    output = FileOutput(out, "report", force)
    loaded = [load(run) for run in ([runs] if isinstance(runs, str | Path | Run) else runs)]
    with output.writing() as draft:
        write_report(loaded, draft)
