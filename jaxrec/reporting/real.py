"""Puts figures on real held-out clicks into tables and plain sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxrec.evaluation.results import COUNTING, REAL_REFERENCES, group_numbers
from jaxrec.evaluation.statistics import summarise

WELL_CALIBRATED = 0.05
CLEAR = 2  # standard errors
SHARES = frozendict(popular_share="the most popular tenth of items", repeat_share="items clicked before")


def real_table(results: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A row for each setting: NDCG with its interval over seeds, and recall, beside the references."""
    table = summarise(results, by, "ndcg")[[*by, "mean", "low", "high"]].rename(columns={"mean": "ndcg"})
    table["recall"] = summarise(results, by, "recall")["mean"]
    table = table.join(results[list(REAL_REFERENCES)].groupby(group_numbers(results, by).to_numpy()).mean())
    return table.assign(loses_to=[", ".join(_winners(row)) for row in table.to_dict("records")])


def defeats(table: pd.DataFrame) -> str:
    """A sentence on the rows of a `real_table` that lose to counting, or "" if none does."""
    lost, scored = table["loses_to"][table["loses_to"] != ""], table["ndcg"].count()
    if lost.empty:
        return ""
    winners = " and ".join(name for name in COUNTING if lost.str.contains(name).any())
    who = "This policy loses" if len(table) == 1 else f"{len(lost)} of {scored} policies lose"
    return f"{who} to {winners} on real held-out clicks, whatever the simulated reward."


def verdict(report: Mapping[str, Any]) -> list[str]:
    """Sentences on how far a simulator can be trusted, from its report."""
    lines = _calibration(report)
    if "real" not in report:
        return [*lines, "It holds no clicks out, so nothing checks it or its policies against real people."]
    for name, where in SHARES.items():
        real, simulated = (report["trust"][name][side] for side in ("real", "simulated"))
        lines.append(f"Clicks on {where}: {real:.0%} in the log, {simulated:.0%} simulated.")
    ndcg = {name: report["real"][name]["ndcg"] for name in ("oracle", *COUNTING)}
    scores = ", ".join(f"{name} {score:.3f}" for name, score in ndcg.items())
    lines.append(f"Real NDCG@10 of {report['real']['users']:,} users: {scores}.")

    leads = {
        name: (ndcg["oracle"] - ndcg[name], CLEAR * report["real"]["lead_se"][name]) for name in COUNTING
    }
    if all(lead > noise for lead, noise in leads.values()):
        return [*lines, "Its oracle beats both: reward here is a guide to what people click next."]
    winners = " and ".join(name for name, (lead, noise) in leads.items() if lead < -noise)
    outcome = f"loses to {winners}" if winners else "is not clearly better than counting"
    lines.append(f"Even its oracle {outcome}: reward here is no guide to what people click next.")
    if not report["choice"]:
        lines.append("It models what people like, and not what they get to see. model.choice=true adds that.")
    return lines


def _calibration(report: Mapping[str, Any]) -> list[str]:
    if not report["choice"]:
        what = "a click"
    else:
        what = "liking a chosen item" if report["liking"] else "an item being chosen and not sampled"
    if (error := report["calibration_error"]) is None:
        lines = ["No rows are left to check its calibration on."]
    else:
        quality = "well" if error <= WELL_CALIBRATED else "poorly"
        lines = [f"The chance of {what} is {quality} calibrated: it is off by {error:.3f} on average."]
    relative = "With a choice model, simulated click rates only compare policies with each other."
    return lines + [relative] * report["choice"]


def _winners(row: Mapping[Any, Any]) -> list[str]:
    return [name for name in COUNTING if row[f"{name}_ndcg"] > row["ndcg"]]
