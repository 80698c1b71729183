"""Turns settings, grids and random searches into the list of runs to make."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jaxrec.agents import AGENTS, Agent
from jaxrec.core.config import read_preset, section
from jaxrec.core.errors import MeaninglessError, UserError, unknown
from jaxrec.core.settings import Settings
from jaxrec.envs.slate.env import SlateEnv
from jaxrec.store.plan import Plan, Point, agent_type, label_keys
from jaxrec.store.source import Generated, Source, unwrapped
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
    own_presets = {key: value for key, value in base.items() if key.startswith("learners.")}
    base = {key: value for key, value in base.items() if key not in own_presets}
    for key in own_presets:
        agent_type(key.split(".")[1])
    if not isinstance(tuned := base.pop("presets", True), bool):
        raise UserError(f"presets must be true or false, not {tuned!r}.")
    presets = _world_presets(source) if tuned else {}
    for key, values in grid.items():
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise UserError(f"The grid for {key} must be a list of values, not {values!r}.")
    for key in swept:
        if key == "env" or (key.startswith("run.") and key not in SWEEPABLE) or swept.count(key) > 1:
            raise UserError(
                f"{key} cannot be swept: name each agent.* or env.* setting, agent, sessions or batch once."
            )
    _check_names(
        [*base, *swept], source, [*grid.get("agent", []), *ranges.get("agent", [])] or [base["agent"]]
    )
    seeds = RunSettings.build(section(base, "run"), "run").seeds
    count = seeds * math.prod(map(len, grid.values())) * (samples if ranges else 1)
    if not 0 < count <= MOST_RUNS:
        raise UserError(f"This sweep has {count:,} runs; the limit is 1 to {MOST_RUNS:,}.")

    combinations = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    draws = draw_settings(ranges, samples, _whole_numbers(source))
    # In a grid over learners and their variants, not every learner need have every variant.
    skipping = "agent" in swept and any(len(grid.get(key, ())) > 1 for key in label_keys())
    points = []
    notices: set[str] = set()
    for fixed, drawn in itertools.product(combinations, draws):
        try:
            given = _applicable({**base, **fixed, **drawn}, "agent" in swept, notices)
            preset = _preset_for(given["agent"], _that_apply(presets, given) | own_presets)
            point = Point.build(preset | given, source)
        except MeaninglessError as error:
            if not skipping:
                raise
            notices.add(f"Skipped: {error}")
            continue
        if not (refusal := _refusal(point, source)):
            points.append(point)
        elif "agent" in swept:
            notices.add(f"Skipped: {refusal}")
        else:
            raise refusal
    if not points:
        raise UserError(" ".join(["No cell of this grid can be run.", *sorted(notices)]))
    for notice in sorted(notices):
        warnings.warn(notice, stacklevel=2)
    return Plan.of(points, swept)


def _refusal(point: Point, source: Source) -> UserError | None:
    """Why the learner has no meaning in the world. Unless it has such a rule, the world is not built yet."""
    if type(point.agent).check_world is Agent.check_world:
        return None
    catalogue = source.env(point.env).catalogue
    try:
        point.agent.check_world(catalogue)
    except UserError as error:
        return error
    return None


def _world_presets(source: Source) -> dict[str, Any]:
    """Those of the world inside any wrappers, or else of the nearest world that it is a subclass of.

    A world such as sardine/SlateTopK-Bored that has none of its own takes those of its family.
    """
    inner, _ = unwrapped(source)
    kind = inner.kind if isinstance(inner, Generated) else SlateEnv
    names = ["fitted"] if issubclass(kind, SlateEnv) else _built_in_names(kind)
    files = [f"worlds/{part}" for name in names for part in (name, name.partition("/")[0])]
    return next(filter(None, map(read_preset, files)), {})


def _built_in_names(kind: type) -> list[str]:
    """Those of a class and its bases. A user's own class that only shares such a name gets no preset."""
    return [
        vars(base)["name"]
        for base in kind.__mro__
        if "name" in vars(base) and base.__module__.startswith("jaxrec.")
    ]


def _that_apply(presets: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A world's `presets`, changed by each of their tables `when."KEY=VALUE"` that holds."""
    if given["agent"] not in _built_in_names(agent_type(given["agent"])):
        return {key: value for key, value in presets.items() if key.startswith("run.")}
    return presets | {**section(presets, f"when.{key}={value}") for key, value in given.items()}


def _preset_for(agent: str, presets: Mapping[str, Any]) -> dict[str, Any]:
    """The world's `run.*` keys, under the learner's own. A learner's bare key is an `agent.*` one."""
    own = {
        key if "." in key else f"agent.{key}": x for key, x in section(presets, f"learners.{agent}").items()
    }
    for key in own:
        if not key.startswith("agent.") and key not in SWEEPABLE:
            raise UserError(f"learners.{agent}.{key} cannot differ between learners. Set {key} for all.")
    return {key: value for key, value in presets.items() if key.startswith("run.")} | own


def _check_names(keys: list[str], source: Source, agents: list[str]) -> None:
    known = {"agent", *RunSettings().flat("run"), *source.settings_type().flat("env")}
    own = {f"agent.{name}" for agent in agents for name in agent_type(agent).kinds()}
    others = {f"agent.{name}" for agent in AGENTS.values() for name in agent.kinds()}
    for key in keys:
        if key.startswith(("data.", "model.")):
            raise UserError(f"{key} is a setting of `jaxrec fit`, not of training.")
        if key not in known | others:
            raise unknown("setting", key, known | own)


def _applicable(values: dict[str, Any], mixed: bool, notices: set[str]) -> dict[str, Any]:
    """Leaves out other learners' settings, so that one file or grid can serve several."""
    name = values["agent"]
    foreign = section(values, "agent").keys() - agent_type(name).kinds()
    for key in sorted(foreign):
        owners = [kind for kind in AGENTS.values() if key in kind.kinds()]
        if any(kind.rule(key).method for kind in owners) and values[f"agent.{key}"] and not mixed:
            others = ", ".join(kind.name for kind in owners)
            raise MeaninglessError(f"agent.{key} has no meaning for {name}. It is a setting of: {others}.")
        notices.add(f"agent.{key} has no effect on {name}.")
    return {key: value for key, value in values.items() if key.removeprefix("agent.") not in foreign}


def _whole_numbers(source: Source) -> set[str]:
    classes: list[tuple[str, type[Settings]]] = [
        ("run", RunSettings),
        ("env", source.settings_type),
        *(("agent", x) for x in AGENTS.values()),
    ]
    return {f"{part}.{name}" for part, cls in classes for name, kind in cls.kinds().items() if kind is int}
