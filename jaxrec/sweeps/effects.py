"""Finds settings that have no effect, by reading the programs that a sweep would run.

No list of them is kept, so it works for a user's own learner too. A traced number has no effect if no result
depends on it. A static setting has none if its values all give the same program and tables.
"""

import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrec.checks.slips import slips_explained
from jaxrec.core.config import section
from jaxrec.core.tracing import inputs_read
from jaxrec.store.plan import Plan, Point, label_keys
from jaxrec.store.source import Source
from jaxrec.training.carry import as_seen_by
from jaxrec.training.loop import Loop


def without_idle_settings(plan: Plan, source: Source, given: Collection[str]) -> Plan:
    """Gives a notice for each setting of learning that is swept or `given` to no effect.

    Where that holds for all of a learner's runs, only the setting's first value is run.
    """
    asked = {key for key in (*plan.swept, *given) if key.startswith(("agent.", "run."))}
    points = {point.program(): point for point in reversed(plan.points)}
    idle: dict[tuple, set[str]] = {program: set() for program in points}
    with slips_explained():
        for program, point in points.items():
            idle[program] |= _unread_numbers(point, source, asked)
        for key in asked:
            for program in _same_whatever(key, list(points.values()), source):
                idle[program].add(key)

    first: dict[str, dict[str, Any]] = {point.agent.name: {} for point in plan.points}
    for learner, key in sorted(
        {(points[program].agent.name, key) for program in idle for key in idle[program]}
    ):
        own = [point for point in plan.points if point.agent.name == learner]
        affected = [point for point in own if key in idle[point.program()]]
        warnings.warn(f"{key} has no effect on {learner}{_labels(affected)}.", stacklevel=2)
        if len(affected) == len(own):
            first[learner][key] = own[0].flat()[key]
    return Plan.of((_changed(point, first[point.agent.name]) for point in plan.points), plan.swept)


def _changed(point: Point, values: Mapping[str, Any]) -> Point:
    agent, run = point.agent.replace(**section(values, "agent")), point.run.replace(**section(values, "run"))
    return point._replace(agent=agent, run=run)


def _exercise(loop: Loop) -> Any:
    """Everything that a run works out."""
    state, metrics = loop.iterate(loop.init(0), jnp.int32(0))
    policy = loop.agent.policy(state.learner)
    observation = as_seen_by(loop.env, loop.agent, policy).observe(state.sessions)
    return state, metrics, loop.agent.recommend(policy, loop.env.catalogue, observation, 1)


def _unread_numbers(point: Point, source: Source, asked: set[str]) -> set[str]:
    numbers = {
        name for name, kind in point.agent.kinds().items() if kind is float and f"agent.{name}" in asked
    }
    if not numbers:
        return set()
    read = inputs_read(_exercise, point.loop(source.env(point.env))).agent
    return {f"agent.{name}" for name in numbers if not getattr(read, name)}


def _same_whatever(key: str, points: list[Point], source: Source) -> Iterator[tuple]:
    """The programs that stay the same, tables too, under each swept value of the static setting `key`."""
    alike: dict[tuple, list[Point]] = {}
    for point in points:
        if key in point.flat():
            alike.setdefault(_changed(point, {key: None}).program(), []).append(point)
    for group in alike.values():
        if len(group) > 1:
            first, *others = (point.loop(source.env(point.env)) for point in group)
            text = _text(first)
            if all(_same_tables(first, other) and _text(other) == text for other in others):
                yield from (point.program() for point in group)


def _same_tables(one: Loop, other: Loop) -> bool:
    """A setting such as `agent.context` can act through its fitted tables alone."""
    ours, theirs = (jax.tree.leaves(loop.env.replace(settings=None)) for loop in (one, other))
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs, strict=True))


def _text(loop: Loop) -> str:
    """The program without its dead code, and with its constants."""
    return jax.jit(lambda loop: jax.tree.leaves(_exercise(loop))).lower(loop).as_text()


def _labels(points: list[Point]) -> str:
    """Says which variant of a learner `points` are, if they are all the same one."""
    flat = [point.flat() for point in points]
    shared = [key for key in label_keys() if key in flat[0] and len({values[key] for values in flat}) == 1]
    return "".join(f" with {key}={flat[0][key]}" for key in shared)
