"""The report: one HTML file with its figures inside, no scripts, and nothing to fetch."""

import base64
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxrec.core.errors import UserError
from jaxrec.evaluation.environments import SESSIONS
from jaxrec.evaluation.results import REAL_REFERENCES, UNFINISHED, environment_keys, reference_columns
from jaxrec.evaluation.statistics import Comparison, select_best
from jaxrec.reporting.curves import learning_curve, loss_curves
from jaxrec.reporting.labels import setting_text, setting_texts
from jaxrec.reporting.protocols import InSimulator, RunTables
from jaxrec.reporting.real import defeats, real_table, verdict
from jaxrec.reporting.sensitivity import MOST_LEVELS, sensitivity, where_set
from jaxrec.reporting.study import Study
from jaxrec.reporting.tables import export_table, html_table, write_text

MOST_PAIRS = 15  # for each environment: every pair of 6 settings, or the best and its nearest rivals
MOST_TESTS = 10**6  # for each environment: enough for every pair of 1,000 settings
SUFFIXES = (".html", ".htm", ".md", ".csv", ".tex")


def write_report(runs: Sequence[RunTables], out: Path | str) -> None:
    """Writes the whole report to an .html file, or the comparison table alone to .md, .csv or .tex."""
    out, study = Path(out), Study.of(runs)
    if out.suffix.lower() not in SUFFIXES:
        raise UserError(f"Cannot write a report to {out}: the name must end in .html, .md, .csv or .tex.")
    if out.suffix.lower().startswith(".htm"):
        write_text(_render(study), out)
    else:
        export_table(study.summary(), out)


def _render(study: Study) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxrec.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"html_table": html_table, "narrow": _narrow, "data_url": _data_url}
    results = study.results
    sweeps = [(name, run) for name, run in zip(study.names, study.runs, strict=True) if run.swept]
    return templates.get_template("report.html.jinja").render(
        names=study.names,
        environments=study.environments,
        counts=results["status"].value_counts().to_dict(),
        summary=study.summary(),
        references=results.groupby("environment", sort=False)[reference_columns(results)]
        .mean()
        .reset_index(),
        mixed_sessions=(results.groupby("environment")[SESSIONS].nunique() > 1).any(),
        curves=learning_curve(study.runs),
        losses=loss_curves(study.runs),
        sweeps=[{"name": name, "figure": sensitivity(run), "effects": _effects(run)} for name, run in sweeps],
        failed=_runs_with(study, ["failed"], ["failed_at"]),
        unfinished=_runs_with(study, UNFINISHED, ["status", "iteration", "reward"]),
        settings=_settings(study),
        verdicts=_verdicts(study),
        **_real(study),
        **_pairs_and_best(study),
    )


def _real(study: Study) -> dict[str, Any]:
    """The table of figures on real clicks, for the settings that have any."""
    results = study.results
    if "ndcg" not in results or results["ndcg"].isna().all():
        return {"real": None}
    scored = results[results.groupby("setting")["ndcg"].transform("count") > 0]
    table = real_table(scored, ["environment"] * (len(study.environments) > 1) + ["setting"])
    return {"real": table.sort_values("ndcg", ascending=False), "defeats": defeats(table)}


def _verdicts(study: Study) -> dict[tuple[str, ...], str]:
    """Each distinct verdict on a simulator, with that simulator's name."""
    return {
        tuple(verdict(report)): run.settings["env"]
        for run in study.runs
        if isinstance(run, InSimulator) and (report := run.simulator_report)
    }


def _pairs_and_best(study: Study) -> dict[str, Any]:
    """The paired comparisons and the best setting, for the environments that hold more than one setting."""
    results = study.results
    rivals = results[results.groupby("environment")["setting"].transform("nunique") > 1]
    if rivals.empty:
        return {"pairs": None}
    comparison = Comparison(rivals, "setting", "reward", within="environment", most_tests=MOST_TESTS)
    hidden = ["environment"] if len(study.environments) == 1 else []
    found = {
        "pairs": comparison.table(comparison.first_rows(MOST_PAIRS)).drop(columns=hidden),
        "tests": np.count_nonzero(~np.isnan(comparison.p)) + comparison.untested,
        "all_pairs": len(comparison.p) + comparison.untested,
    }
    try:
        return found | {"best": select_best(rivals, "setting", within="environment").drop(columns=hidden)}
    except UserError as reason:
        return found | {"best": None, "why_no_best": str(reason)}


def _effects(run: RunTables) -> pd.DataFrame | None:
    """Paired comparisons of the values of each key that has only a few, averaged over the other keys.

    Keys of the environment are neither compared nor averaged over: each environment has its own rows.
    """
    keys = [key for key in run.swept if key not in environment_keys(run.swept)]
    if len(keys) < 2:  # with one key, these are the report's own pairs
        return None
    study, tables = Study.of([run]), []
    for key in keys:
        results = where_set(study.results, key)
        if 1 < results[key].nunique() <= MOST_LEVELS:
            named = results.assign(**{key: setting_texts(results[key])})
            comparison = Comparison(named, key, "reward", within="environment")
            pairs = comparison.table(comparison.first_rows(MOST_PAIRS))
            pairs.insert(0, "key", key)
            tables.append(pairs.drop(columns=["environment"] if len(study.environments) == 1 else []))
    return pd.concat(tables) if any(map(len, tables)) else None


def _runs_with(study: Study, statuses: Sequence[str], columns: list[str]) -> pd.DataFrame:
    results = study.results.astype({"failed_at": "Int64", "iteration": "Int64"})
    return results.loc[results["status"].isin(statuses), [*study.keys, "seed", "run", *columns]]


def _settings(study: Study) -> dict[str, pd.DataFrame]:
    """The settings that are swept or differ between runs, a column a run, and those that all share."""
    columns = [
        {key: setting_text(value, digits=12) for key, value in run.settings.items()}
        | {key: _swept_text(run.results[key]) for key in run.swept}
        for run in study.runs
    ]
    table = pd.DataFrame(columns, index=study.names).T.fillna("")
    swept = [key for run in study.runs for key in run.swept]
    differs = (table.nunique(axis=1) > 1) | table.index.isin(swept)
    shared = table[~differs].iloc[:, :1].set_axis(["value"], axis=1)
    return {
        "differing": table[differs].reset_index(names="key", allow_duplicates=True),
        "shared": shared.reset_index(names="key"),
    }


def _swept_text(column: pd.Series) -> str:
    values = column.dropna().drop_duplicates()
    if values.dtype.kind in "iuf" and len(values) > MOST_LEVELS:
        return f"{len(values)} values from {setting_text(values.min())} to {setting_text(values.max())}"
    return ", ".join(filter(None, setting_texts(values)))


def _narrow(table: pd.DataFrame) -> pd.DataFrame:
    """Fits a table to the page: drops the references, which have their own table, and counts of zero."""
    zeros = [name for name in ("failed", "unfinished", "skipped") if name in table and not table[name].any()]
    return table.drop(columns=[*reference_columns(table), *table.filter(REAL_REFERENCES), *zeros])


def _data_url(figure: Figure) -> str:
    """An SVG that keeps text as text, so that names show in any script. The salt makes it repeatable."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxrec"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
