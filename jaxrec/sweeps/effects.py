"""Finds settings that have no effect, by reading the programs that a sweep would run.

No list of them is kept, so it works for a user's own learner too. A traced number has no effect if no result
depends on it. A static setting has none if its values all give the same program.
"""

import warnings
from collections.abc import Collection, Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxrec.checks.slips import slips_explained
from jaxrec.core.tracing import inputs_read
from jaxrec.store.plan import Plan, Point, label_keys
from jaxrec.store.source import Source
from jaxrec.training.carry import as_seen_by
from jaxrec.training.loop import Loop


def without_idle_settings(plan: Plan, source: Source, given: Collection[str]) -> Plan:
    """Gives a notice for each learner's setting that is swept or `given` to no effect.

    Where that holds for all of a learner's runs, only the setting's first value is run.
    """
    asked = {key.removeprefix("agent.") for key in (*plan.swept, *given) if key.startswith("agent.")}
    points = {point.program(): point for point in reversed(plan.points)}
    idle: dict[tuple, set[str]] = {program: set() for program in points}
    with slips_explained():
        for program, point in points.items():
            idle[program] |= _unread_numbers(point, source, asked)
        for name in asked:
            for program in _same_whatever(name, list(points.values()), source):
                idle[program].add(name)

    first: dict[tuple[str, str], Any] = {}
    for learner, name in sorted(
        {(points[program].agent.name, name) for program in idle for name in idle[program]}
    ):
        own = [point for point in plan.points if point.agent.name == learner]
        affected = [point for point in own if name in idle[point.program()]]
        warnings.warn(f"agent.{name} has no effect on {learner}{_labels(affected)}.", stacklevel=2)
        if len(affected) == len(own):
            first[learner, name] = getattr(own[0].agent, name)

    def collapsed(point: Point) -> Point:
        fixed = {name: value for (learner, name), value in first.items() if learner == point.agent.name}
        return point._replace(agent=point.agent.replace(**fixed))

    return Plan.of(map(collapsed, plan.points), plan.swept)


def _exercise(loop: Loop) -> Any:
    """Everything that a run works out."""
    state, metrics = loop.iterate(loop.init(0), jnp.int32(0))
    policy = loop.agent.policy(state.learner)
    observation = as_seen_by(loop.env, loop.agent, policy).observe(state.sessions)
    return state, metrics, loop.agent.recommend(policy, loop.env.catalogue, observation, 1)


def _unread_numbers(point: Point, source: Source, asked: set[str]) -> set[str]:
    numbers = {name for name, kind in point.agent.kinds().items() if kind is float} & asked
    if not numbers:
        return set()
    read = inputs_read(_exercise, point.loop(source.env(point.env))).agent
    return {name for name in numbers if not getattr(read, name)}


def _same_whatever(name: str, points: list[Point], source: Source) -> Iterator[tuple]:
    """The programs that stay the same under each swept value of the static setting `name`."""
    alike: dict[tuple, list[Point]] = {}
    for point in points:
        if point.agent.kinds().get(name, float) is not float:
            others = point._replace(agent=point.agent.replace(**{name: None}))
            alike.setdefault(others.program(), []).append(point)
    for group in alike.values():
        texts = (_text(point.loop(source.env(point.env))) for point in group)
        if len(group) > 1 and (text := next(texts)) and all(other == text for other in texts):
            yield from (point.program() for point in group)


def _text(loop: Loop) -> str:
    """The program without its dead code, and with its constants."""
    return jax.jit(lambda loop: jax.tree.leaves(_exercise(loop))).lower(loop).as_text()


def _labels(points: list[Point]) -> str:
    """Says which variant of a learner `points` are, if they are all the same one."""
    flat = [point.flat() for point in points]
    shared = [key for key in label_keys() if key in flat[0] and len({values[key] for values in flat}) == 1]
    return "".join(f" with {key}={flat[0][key]}" for key in shared)
