"""What the plots share. It is applied to each figure, so matplotlib's global state is left alone."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#333333"]
GREY, FAINT, RED = "#5f6b7a", "#e6e9ee", "#c62828"
WIDTH = 10.0  # inches
PANELS_ACROSS = 3
LABEL_HEIGHT = 0.055  # of the axes: the least distance between two references' labels


def new_figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained", facecolor="white")


def panel_rows(count: int) -> int:
    return -(-count // PANELS_ACROSS)


def panels(figure: Figure | SubFigure, count: int) -> list[Axes]:
    """A grid of `count` plain axes."""
    grid = figure.add_gridspec(panel_rows(count), min(count, PANELS_ACROSS))
    all_axes = [figure.add_subplot(grid[place]) for place in range(count)]
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", colors=GREY, labelsize=9)
        axes.grid(axis="y", color=FAINT)
        axes.set_axisbelow(True)
    return all_axes


def literal(text: str, width: int = 110) -> str:
    """A user's text, wrapped, that matplotlib will not read as mathematics."""
    printable = "".join(char if char.isprintable() else " " for char in text)
    return textwrap.fill(printable, width, max_lines=3, placeholder="…").replace("$", r"\$")


def draw_references(axes: Axes, levels: pd.Series, labelled: bool = True) -> None:
    """Draws rewards by reference name. Call it last: the labels are placed for the final limits."""
    levels = levels.dropna().sort_values()
    for level in levels:
        axes.axhline(level, color=GREY, linewidth=0.8, linestyle=(0, (4, 3)), zorder=1.5)
    axes.autoscale_view(scalex=False)
    if not labelled:
        return
    bottom, top = axes.get_ylim()
    # `constant` and `oracle` often nearly coincide, so push each label clear of the one below.
    steps = LABEL_HEIGHT * np.arange(len(levels))
    heights = np.maximum.accumulate((levels.to_numpy() - bottom) / (top - bottom) - steps) + steps
    for (name, level), height in zip(levels.items(), heights, strict=True):
        label = f"{name} {level:#.3g}".rstrip(".")
        axes.text(1.01, height, label, transform=axes.transAxes, va="center", color=GREY, fontsize=9)
