"""Puts figures on real held-out clicks into tables and plain sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxrec.evaluation.results import COUNTING, REAL_REFERENCES, group_numbers
from jaxrec.evaluation.statistics import summarise

WELL_CALIBRATED = 0.03


def real_table(results: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A row for each setting: NDCG with its interval over seeds, and recall, beside the references."""
    table = summarise(results, by, "ndcg")[[*by, "mean", "low", "high"]].rename(columns={"mean": "ndcg"})
    table["recall"] = summarise(results, by, "recall")["mean"]
    table = table.join(results[list(REAL_REFERENCES)].groupby(group_numbers(results, by).to_numpy()).mean())
    return table.assign(loses_to=[", ".join(_winners(row)) for row in table.to_dict("records")])


def defeats(table: pd.DataFrame) -> str:
    """A sentence on the rows of a `real_table` that lose to counting, or "" if none does."""
    lost = table["loses_to"][table["loses_to"] != ""]
    if lost.empty:
        return ""
    winners = " and ".join(name for name in COUNTING if lost.str.contains(name).any())
    who = "This policy loses" if len(table) == 1 else f"{len(lost)} of {len(table)} policies lose"
    return f"{who} to {winners} on real held-out clicks, whatever the simulated reward."


def verdict(report: Mapping[str, Any]) -> list[str]:
    """Sentences on how far a simulator can be trusted, from its report."""
    error = report["calibration_error"]
    quality = "are well calibrated" if error <= WELL_CALIBRATED else "are poorly calibrated"
    lines = [f"Click chances {quality}: they are off by {error:.3f} on average."]
    if "real" not in report:
        return [*lines, "It holds no clicks out, so nothing checks it or its policies against real people."]
    for name, where in (
        ("popular_share", "the most popular tenth of items"),
        ("repeat_share", "items clicked before"),
    ):
        share = report["trust"][name]
        lines.append(
            f"Clicks on {where}: {share['real']:.0%} in the log, {share['simulated']:.0%} simulated."
        )
    ndcg = {name: report["real"][name]["ndcg"] for name in ("oracle", *COUNTING)}
    lines.append("Real NDCG@10: " + ", ".join(f"{name} {score:.3f}" for name, score in ndcg.items()) + ".")
    if not (winners := " and ".join(name for name in COUNTING if ndcg[name] > ndcg["oracle"])):
        return [*lines, "Its oracle beats both: reward here is a guide to what people click next."]
    lines.append(f"Even its oracle loses to {winners}: reward here is no guide to what people click next.")
    if not report["choice"]:
        lines.append("It models what people like, and not what they get to see. model.choice=true adds that.")
    return lines


def _winners(row: Mapping[Any, Any]) -> list[str]:
    return [name for name in COUNTING if row[f"{name}_ndcg"] > row["ndcg"]]
