"""Turns settings, grids and random searches into the list of runs to make."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxrec.agents import AGENTS
from jaxrec.core.config import section
from jaxrec.core.errors import MeaninglessError, UserError, unknown
from jaxrec.core.settings import Settings
from jaxrec.store.plan import Plan, Point, agent_type
from jaxrec.store.source import Source
from jaxrec.sweeps.draws import draw_settings
from jaxrec.training.settings import SWEEPABLE, RunSettings

MOST_RUNS = 100_000


def make_plan(
    source: Source,
    base: Mapping[str, Any],
    grid: Mapping[str, Sequence],
    ranges: Mapping[str, Any],
    samples: int,
) -> Plan:
    """Every combination of `grid`, each with the same `samples` draws from `ranges`, over `base`."""
    swept = [*grid, *ranges]
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise UserError(f"The grid for {key} must be a list of values, not {values!r}.")
    for key in swept:
        if key == "env" or (key.startswith("run.") and key not in SWEEPABLE) or swept.count(key) > 1:
            raise UserError(
                f"{key} cannot be swept: name each agent.* or env.* setting, agent, sessions or batch once."
            )
    _check_names([*base, *swept], source, [*grid.get("agent", []), *ranges.get("agent", []), base["agent"]])
    seeds = RunSettings.build(section(base, "run"), "run").seeds
    count = seeds * np.prod([float(len(values)) for values in grid.values()]) * (samples if ranges else 1)
    if not 0 < count <= MOST_RUNS:
        raise UserError(f"This sweep has {count:,.0f} runs; the limit is 1 to {MOST_RUNS:,}.")

    combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    wanted = [
        {**base, **fixed, **drawn}
        for fixed in combinations
        for drawn in draw_settings(ranges, samples, _whole_numbers(source))
    ]
    points = []
    notices: set[str] = set()
    for combination in wanted:
        try:
            given = _applicable(combination, "agent" in swept, notices)
            points.append(_new_point(given, source))
        except MeaninglessError as error:
            if "agent" not in swept or len(grid.get("agent.td", [])) < 2:
                raise
            notices.add(f"Skipped: {error}")
    for notice in sorted(notices):
        warnings.warn(notice, stacklevel=2)
    programs: dict[tuple, list[Point]] = {}
    for point in dict.fromkeys(points):
        programs.setdefault(point.program(), []).append(point)
    return Plan([point for group in programs.values() for point in group], swept)


def _check_names(keys: list[str], source: Source, agents: list[str]) -> None:
    known = {"agent", *RunSettings().flat("run"), *source.settings_type().flat("env")}
    own = {f"agent.{name}" for agent in agents for name in agent_type(agent).kinds()}
    others = {f"agent.{name}" for agent in AGENTS.values() for name in agent.kinds()}
    for key in keys:
        if key.startswith(("data.", "model.")):
            raise UserError(f"{key} is a setting of `jaxrec fit`, not of training.")
        if key not in known | others:
            raise unknown("setting", key, known | own)


def _new_point(values: dict[str, Any], source: Source) -> Point:
    """Fills in what the environment suggests for this learner. A run stores it like any other value."""
    point = Point.build(values, source)
    suggested = source.env(point.env).suggested.get(point.agent.name, {})
    return point._replace(agent=point.agent.build(suggested | section(values, "agent"), "agent"))


def _applicable(values: dict[str, Any], mixed: bool, notices: set[str]) -> dict[str, Any]:
    """Leaves out other learners' settings, so that one file or grid can serve several."""
    name = values["agent"]
    foreign = section(values, "agent").keys() - agent_type(name).takes()
    for key in sorted(foreign):
        if key in ("td", "quantiles") and values[f"agent.{key}"] and not mixed:
            raise MeaninglessError(f"agent.{key} has no meaning for {name}, which learns no values by TD.")
        notices.add(f"agent.{key} has no effect on {name}.")
    return {key: value for key, value in values.items() if key.removeprefix("agent.") not in foreign}


def _whole_numbers(source: Source) -> set[str]:
    classes: list[tuple[str, type[Settings]]] = [
        ("run", RunSettings),
        ("env", source.settings_type),
        *(("agent", x) for x in AGENTS.values()),
    ]
    return {f"{part}.{name}" for part, cls in classes for name, kind in cls.kinds().items() if kind is int}
