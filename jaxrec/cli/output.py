"""What the commands print: tables for people, or one JSON object."""

import json
import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from jaxrec.api.run import Run
from jaxrec.evaluation.sessions import FIGURES
from jaxrec.runtime.cluster import is_main_process
from jaxrec.store.simulator import Simulator
lazy from jaxrec.evaluation.results import COUNTING, group_numbers, reference_columns
lazy from jaxrec.evaluation.statistics import summarise
lazy from jaxrec.reporting.labels import setting_texts
lazy from jaxrec.reporting.real import defeats, real_table, verdict

MOST_SEEDS_LISTED = 32


def fitted(simulator: Simulator, out: Path, as_json: bool) -> None:
    report = simulator.report
    if as_json:
        return print(json.dumps(report | {"out": str(out)}))
    print(f"{report['users']:,} users, {report['items']:,} items, {report['interactions']:,} interactions")
    for line in [
        *(f"Dropped {rows:,} rows: {reason}" for reason, rows in report["dropped"].items()),
        *report["notes"],
    ]:
        print(line)
    rows = "held-out" if simulator.settings["data.holdout"] else "validation"
    print(f"\nOn {rows} rows (the baseline adds the item's and the user's rate):")
    _table(simulator.scores())
    print("\nHow far it can be trusted:", *verdict(report), sep="\n")
    return print(f"\nSaved {out}. Next: jaxrec train --env {shlex.quote(str(out))}")


def trained(run: Run, as_json: bool) -> None:
    if not is_main_process():
        return
    timing = run.timing
    evaluated(run.results, run.swept, as_json, timing | {"out": str(run.path)})
    if not as_json:
        each = timing.get("ms_per_iteration", float("nan"))
        print(f"\n{each:.2f} ms an iteration for all {len(run.results)} runs. Saved {run.path}.")


def evaluated(
    results: pd.DataFrame, swept: list[str], as_json: bool, more: dict[str, Any] | None = None
) -> None:
    """`results` has a row for each run, or for each run and checkpoint."""
    latest, references = results.groupby("run").tail(1), reference_columns(results)
    if as_json:
        records, first = _records(latest), _records(latest[:1])[0]
        content: dict[str, Any] = {
            name: [row[name] for row in records] for name in ("seed", *FIGURES, "status", "failed_at")
        }
        content["references"] = {name: first[name] for name in references}
        content["reference_ctr"] = {name: first[f"{name}_ctr"] for name in references}
        if "ndcg" in results:
            real = "ndcg", "recall"
            content["real"] = {figure: [row[figure] for row in records] for figure in real}
            content["real"] |= {name: {x: first[f"{name}_{x}"] for x in real} for name in COUNTING}
        content |= {"iteration": int(latest["iteration"].max()), "runs": _records(results)}
        return print(json.dumps(content | (more or {})))

    keys = [*(swept or ["agent"]), "iteration"]
    if len(results) == len(latest) <= MOST_SEEDS_LISTED and not swept:
        _table(results[["seed", "status", "iteration", *FIGURES]].join(results.filter(["ndcg", "recall"])))
        print()
    # A snapshot of a run that is still training is as good a measurement as any.
    measured = results.assign(status=results["status"].replace("running", "finished"))
    measured = measured.assign(
        **{key: [text or "-" for text in setting_texts(results[key])] for key in swept}
    )
    rewards = summarise(measured, keys).loc[:, :"gap_share"].drop(columns="unfinished")
    print("Greedy session reward over seeds, beside the reference policies:")
    _table(rewards.rename(columns={"mean": "reward"}))

    rates = summarise(measured, keys, "ctr")[[*keys, "mean", "low", "high"]].rename(columns={"mean": "ctr"})
    setting = group_numbers(measured, keys)
    rates = rates.assign(**{name: measured[f"{name}_ctr"].groupby(setting).mean() for name in references})
    rates[rates.columns.drop(keys)] *= 100
    print("\nTrue click rate in percent:")
    _table(rates)
    if results.filter(["ndcg"]).notna().any(axis=None):
        real_clicks = real_table(measured, keys)
        print("\nOn real held-out clicks, at 10, beside two recommenders that only count:")
        _table(real_clicks.drop(columns="loses_to") if len(real_clicks) == 1 else real_clicks)
        print(defeats(real_clicks) or "No policy here loses to either.")
    return None


def recommended(slate: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        return print(json.dumps({f"{name}s": slate[name].tolist() for name in ("item", "score", "title")}))
    return _table(slate if slate["title"].any() else slate.drop(columns="title"))


def benchmarked(tables: dict[str, pd.DataFrame], as_json: bool) -> None:
    if as_json:
        return print(json.dumps({name: _records(table) for name, table in tables.items()}))
    for name, table in tables.items():
        print(f"\n{name}")
        _table(table)
    return None


def wrote(out: Path, as_json: bool) -> None:
    print(json.dumps({"out": str(out)}) if as_json else f"Wrote {out}.")


def _table(table: pd.DataFrame) -> None:
    print(
        table.to_string(
            index=False, na_rep="-", float_format=lambda x: f"{x:,.0f}" if abs(x) >= 1000 else f"{x:.4g}"
        )
    )


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """JSON has no NaN, so a missing figure becomes null."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
