"""How a sweep's reward depends on each of its swept settings."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxrec.core.errors import UserError
from jaxrec.evaluation.environments import environment_numbers
from jaxrec.evaluation.results import group_numbers, reference_columns
from jaxrec.evaluation.statistics import summarise
from jaxrec.reporting import style
from jaxrec.reporting.labels import setting_texts
from jaxrec.reporting.protocols import RunTables

MOST_LEVELS = 8  # numbers with more values than this, as from a random search, get a continuous axis
LOG_SPAN = 20  # and a logarithmic one if the largest is this many times the smallest


def sensitivity(run: RunTables, metric: str = "reward") -> Figure:
    """A panel per swept key: a dot per setting, the mean at each value, and a cross where runs failed."""
    if not run.swept:
        raise UserError(f"{run.name!r} is not a sweep: none of its settings vary.")
    results = run.results
    settings = summarise(results, run.swept, metric)
    figure = style.new_figure(3.2 * style.panel_rows(len(run.swept)))
    all_axes = style.panels(figure, len(run.swept))
    for key, axes in zip(run.swept, all_axes, strict=True):
        if axes is not all_axes[0]:
            axes.sharey(all_axes[0])
        _draw(axes, results, settings, key, metric)
    for axes in all_axes[:: style.PANELS_ACROSS]:
        axes.set_ylabel(style.literal(f"greedy {metric.replace('_', ' ')}"))
    if metric == "reward" and environment_numbers(results, group_numbers(results, run.swept)).nunique() == 1:
        levels = _nearby_references(settings, *all_axes[0].get_ylim())
        for place, axes in enumerate(all_axes, start=1):
            style.draw_references(axes, levels, place == len(all_axes) or place % style.PANELS_ACROSS == 0)
    return figure


def where_set(table: pd.DataFrame, key: str) -> pd.DataFrame:
    """The rows to which a key applies. In a sweep over learners, it is empty for those that lack it."""
    return table[table[key].notna() & (table[key] != "")]


def _nearby_references(settings: pd.DataFrame, bottom: float, top: float) -> pd.Series:
    """A far reference, as `random` usually is, would flatten the differences that the plot is for."""
    levels, span = settings[reference_columns(settings)].mean(), top - bottom
    return levels[levels.between(bottom - span, top + span)]


def _draw(axes: Axes, results: pd.DataFrame, settings: pd.DataFrame, key: str, metric: str) -> None:
    axes.set_xlabel(style.literal(key))
    settings = where_set(settings, key)
    if settings.empty:
        return
    values = settings[key].drop_duplicates()
    numeric = values.dtype.kind in "iuf"
    place: Callable[[pd.Series], pd.Series]
    if numeric and len(values) > MOST_LEVELS:
        place = pd.Series
        if values.min() > 0 and values.max() >= LOG_SPAN * values.min():
            axes.set_xscale("log")
    else:
        levels = sorted(values) if numeric else list(values)
        place = _level_axis(axes, levels)
        means = summarise(where_set(results, key), key, metric)
        means = means.assign(x=place(means[key])).sort_values("x")
        axes.vlines(means["x"], means["low"], means["high"], color=style.COLOURS[1], linewidth=1.6, zorder=3)
        axes.plot(means["x"], means["mean"], "D-" if numeric else "D", color=style.COLOURS[1], markersize=5)
    axes.scatter(place(settings[key]), settings["mean"], 18, style.COLOURS[0], alpha=0.5, linewidths=0)
    failed = place(settings[key][settings["failed"] > 0])
    if len(failed):
        on_axis = axes.get_xaxis_transform()  # a failed run has no height
        axes.plot(failed, [0] * len(failed), "x", color=style.RED, transform=on_axis, clip_on=False, zorder=4)


def _level_axis(axes: Axes, levels: list[Any]) -> Callable[[pd.Series], pd.Series]:
    """Spaces the levels evenly, and returns the function from values to places."""
    labels = [style.literal(text, width=20) for text in setting_texts(levels)]
    crowded = max(map(len, labels)) * len(labels) > 32
    axes.set_xticks(range(len(levels)), labels, rotation=35 * crowded, ha="right" if crowded else "center")
    axes.set_xlim(-0.5, len(levels) - 0.5)
    return lambda values: values.map({level: place for place, level in enumerate(levels)})
