"""The runs that a folder holds: each combination of settings, once for each seed."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from jaxrec.agents import AGENTS, Agent
from jaxrec.core.config import section
from jaxrec.core.errors import UserError, unknown
from jaxrec.core.settings import Settings
from jaxrec.envs import Environment
from jaxrec.store.migrations import added_settings
from jaxrec.store.source import Source
from jaxrec.training.carry import is_recurrent
from jaxrec.training.contexts import context_names, with_contexts
from jaxrec.training.logged import Logged
from jaxrec.training.loop import Loop
from jaxrec.training.settings import RunSettings


class Point(NamedTuple):
    """One combination of settings. It is run once for each seed."""

    agent: Agent
    env: Settings
    run: RunSettings

    @classmethod
    def build(cls, values: Mapping[str, Any], source: Source) -> Self:
        return cls(
            agent_type(values["agent"]).build(section(values, "agent"), "agent"),
            source.settings_type.build(section(values, "env"), "env"),
            RunSettings.build(section(values, "run"), "run"),
        )

    def flat(self) -> dict[str, Any]:
        settings = self.agent.flat("agent") | self.env.flat("env") | self.run.flat("run")
        return {"agent": self.agent.name} | settings

    @classmethod
    def restore(cls, values: Mapping[str, Any], source: Source) -> Self:
        """From a run's stored values. A setting that the run predates gets the behaviour that it had then."""
        has = {f"agent.{name}" for name in agent_type(values["agent"]).kinds()}
        has |= {*source.settings_type().flat("env"), *RunSettings().flat("run")}
        return cls.build(added_settings(has) | dict(values), source)

    def program(self) -> tuple:
        """Equal for points that one compiled program can run together."""
        return self.agent.name, self.agent.signature(), self.env.signature(), self.run

    def loop(self, env: Environment) -> Loop:
        """The pure loop in `env`, which has this point's settings. Missing context features are fitted."""
        env, log = with_contexts(env, context_names([self.agent])), None
        if self.run.log:
            self.agent.check_logged()
            if is_recurrent(self.agent, env.catalogue):
                raise UserError(
                    f"{self.agent.name} carries state through a session, which a log does not hold."
                )
            log = Logged.of(env.read_log(Path(self.run.log)))
        return Loop(env, self.agent, self.run.sessions, self.run.batch, log)


@dataclasses.dataclass(frozen=True)
class Plan:
    """Run r is seed number `r % seeds` of point `r // seeds`. Points of one program are adjacent."""

    points: list[Point]
    swept: list[str]

    @classmethod
    def of(cls, points: Iterable[Point], swept: list[str]) -> Self:
        """Drops repeated points, and puts those of one program together."""
        programs: dict[tuple, list[Point]] = {}
        for point in dict.fromkeys(points):
            programs.setdefault(point.program(), []).append(point)
        return cls([*group for group in programs.values()], swept)

    @property
    def settings(self) -> RunSettings:
        return self.points[0].run

    def __len__(self) -> int:
        return len(self.points) * self.settings.seeds

    def point(self, run: int) -> Point:
        return self.points[run // self.settings.seeds]

    def seed(self, run: int) -> int:
        return self.settings.first_seed + run % self.settings.seeds

    def groups(self) -> Iterator[range]:
        """The runs of each program."""
        start = 0
        for _, points in itertools.groupby(self.points, Point.program):
            stop = start + len(list(points)) * self.settings.seeds
            yield range(start, stop)
            start = stop


def agent_type(name: Any) -> type[Agent]:
    if str(name) not in AGENTS:
        raise UserError(
            f"{unknown('agent', str(name), AGENTS)} For a learner of your own, import it or pass --plugin."
        )
    return AGENTS[name]


def label_keys() -> list[str]:
    """The settings that results show beside a learner's name, whichever learners a run has."""
    return sorted(
        {f"agent.{name}" for kind in AGENTS.values() for name in kind.kinds() if kind.rule(name).label}
    )
