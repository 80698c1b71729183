"""Learning curves and loss curves: a line for each of the best settings, a block for each environment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from jaxrec.evaluation.inference import interval
from jaxrec.evaluation.results import COUNTING, REAL_FIGURES, bounds_of, check_metric, reference_columns
from jaxrec.reporting import style
from jaxrec.reporting.protocols import RunTables
from jaxrec.reporting.study import Study

MOST_ENVIRONMENTS = 4
MOST_SETTINGS = len(style.COLOURS)
MOST_POINTS = 200  # on one line; longer logs are averaged over stretches of iterations
LEGEND_ROW = 0.21  # inches
RUN = ["source", "run"]  # the columns that identify a run among several folders


@dataclass(frozen=True)
class Line:
    """One setting, and which runs are averaged to draw it."""

    label: str
    colour: str
    runs: pd.DataFrame  # the columns of RUN

    def rows(self, log: pd.DataFrame) -> pd.DataFrame:
        return log.merge(self.runs, on=RUN)


@dataclass(frozen=True)
class Block:
    """One environment's part of a figure."""

    title: str
    results: pd.DataFrame
    lines: list[Line]


def learning_curve(runs: Sequence[RunTables], metric: str = "reward") -> Figure:
    """The greedy `metric` over training: the mean over seeds, its 95% interval and the references.

    Where there are real held-out clicks, NDCG on those stands beside the reward.
    """
    study = Study.of(runs)
    blocks = _blocks(study)
    if not study.curves.empty:
        check_metric(study.curves.drop(columns="source"), metric)
    figure = _figure(blocks, plot_height=4.0)
    for block, area in zip(blocks, figure.subfigs, strict=True):
        beside = metric == "reward" and block.results.filter(["ndcg"]).notna().any(axis=None)
        names = [metric, "ndcg"] if beside else [metric]
        for name, axes in zip(names, style.panels(area, len(names)), strict=True):
            for line in reversed(block.lines):  # the best is drawn last, on top
                _draw(axes, line, study.curves, name)
            _label_axes(axes, f"{'real' if name in REAL_FIGURES else 'greedy'} {name.replace('_', ' ')}")
            if name == "reward":
                style.draw_references(axes, block.results[reference_columns(block.results)].mean())
            elif name in ("ndcg", "recall"):
                levels = block.results[[f"{rival}_{name}" for rival in COUNTING]].mean()
                style.draw_references(axes, levels.set_axis(COUNTING))
    return figure


def loss_curves(runs: Sequence[RunTables]) -> Figure | None:
    """A panel for each training metric of the same settings, or None if nothing has been logged."""
    study = Study.of(runs)
    blocks = [block for block in _blocks(study) if _logged(block, study.metrics)]
    if not blocks:
        return None
    rows = max(style.panel_rows(len(_logged(block, study.metrics))) for block in blocks)
    figure = _figure(blocks, plot_height=2.3 * rows)
    for block, area in zip(blocks, figure.subfigs, strict=True):
        names = _logged(block, study.metrics)
        for name, axes in zip(names, style.panels(area, len(names)), strict=True):
            for line in reversed(block.lines):
                _draw(axes, line, study.metrics, name)
            _label_axes(axes, name)
    return figure


def _blocks(study: Study) -> list[Block]:
    blocks = []
    for place, environment in enumerate(study.environments[:MOST_ENVIRONMENTS], start=1):
        results = study.results[study.results["environment"] == environment]
        title = environment
        if (count := results["setting"].nunique()) > MOST_SETTINGS:
            title += f": the best {MOST_SETTINGS} of {count} settings"
        if len(study.environments) > MOST_ENVIRONMENTS:
            title += f" (environment {place} of {len(study.environments)})"
        blocks.append(Block(title, results, list(_best_lines(results))))
    return blocks


def _best_lines(results: pd.DataFrame) -> Iterator[Line]:
    """A line shows a setting's finished seeds or, until there are any, its running ones; never a mix."""
    status, setting = results["status"], results["setting"]
    has_finished = (status == "finished").groupby(setting).transform("any")
    drawn = status == np.where(has_finished, "finished", "running")
    means = results["reward"].where(drawn).groupby(setting, sort=False).mean()
    ranked = means.sort_values(ascending=False, kind="stable").index
    for name, colour in zip(ranked, style.COLOURS, strict=False):
        rows = results[setting == name]
        label = f"{name} ({_seed_counts(rows['status'])})"
        yield Line(label, colour, rows.loc[drawn, RUN])


def _seed_counts(status: pd.Series) -> str:
    """Such as "3 seeds, 1 failed"."""
    counts = status.value_counts()
    words = {"finished": "seed" if counts.get("finished") == 1 else "seeds"}
    order = ["finished", "running", "waiting", "failed"]
    return ", ".join(f"{counts[kind]} {words.get(kind, kind)}" for kind in order if kind in counts)


def _logged(block: Block, metrics: pd.DataFrame) -> list[str]:
    """The training metrics that any of the block's lines has a value for."""
    rows = pd.concat([line.rows(metrics) for line in block.lines]).drop(columns=[*RUN, "iteration"])
    return list(rows.dropna(axis=1, how="all"))


def _figure(blocks: list[Block], plot_height: float) -> Figure:
    """A figure with a titled subfigure for each block, its legend beneath."""
    labels = [[style.literal(line.label) for line in block.lines] for block in blocks]
    heights = [plot_height + 0.5 + LEGEND_ROW * len("\n".join(texts).splitlines()) for texts in labels]
    figure = style.new_figure(sum(heights))
    areas = figure.subfigures(len(blocks), squeeze=False, height_ratios=heights).ravel()
    for block, area, texts in zip(blocks, areas, labels, strict=True):
        area.suptitle(style.literal(block.title, 90), x=0.01, ha="left", fontsize=11, fontweight="bold")
        handles = [Line2D([], [], color=line.colour, linewidth=2.5) for line in block.lines]
        legend = area.legend(handles, ["-"] * len(texts), loc="outside lower left", frameon=False, fontsize=9)
        for entry, text in zip(legend.get_texts(), texts, strict=True):
            entry.set_text(text)  # given to `legend`, a label that starts with "_" can be dropped
    return figure


def _draw(axes: Axes, line: Line, log: pd.DataFrame, column: str) -> None:
    rows = line.rows(log)
    if rows.empty or column not in rows:
        return
    # Only iterations that every seed has reached: the mean must not jump when one drops out.
    seeds = rows.pivot(index="iteration", columns=RUN, values=column).astype(float)
    seeds = seeds[np.isfinite(seeds).all(axis=1)]
    if len(seeds) > MOST_POINTS:
        stretch = np.linspace(1, MOST_POINTS - 1, len(seeds) - 2, endpoint=False).astype(int)
        seeds = seeds.reset_index().groupby(np.r_[0, stretch, MOST_POINTS]).mean().set_index("iteration")
    if seeds.empty:
        return
    marker = "o" if len(seeds) == 1 else ""
    axes.plot(seeds.index, seeds.mean(axis=1), color=line.colour, linewidth=1.6, marker=marker)
    if seeds.shape[1] > 1:
        scores = seeds.to_numpy().T
        low, high = interval(scores, bounds_of(column, scores))
        # The interval of 2 or 3 seeds can be vast, so the limits follow the seeds themselves.
        limits = axes.dataLim.frozen()
        axes.fill_between(seeds.index, low, high, color=line.colour, alpha=0.13, linewidth=0)
        axes.dataLim.set(limits)
        axes.update_datalim([(seeds.index[0], seeds.min(axis=None)), (seeds.index[0], seeds.max(axis=None))])


def _label_axes(axes: Axes, name: str) -> None:
    axes.set_xlabel("iteration", color=style.GREY)
    axes.set_ylabel(style.literal(name))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlim(0, max(axes.dataLim.x1, 1))
