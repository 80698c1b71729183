"""Seed-parallel training of reinforcement-learning recommenders.

Its names are imported lazily, so that `jaxrec --help` does not wait for JAX.
"""

from jaxrec.core.version import __version__
lazy from jaxrec.api.reports import report
lazy from jaxrec.api.run import Run, evaluate, load
lazy from jaxrec.api.training import resume, sweep, train
lazy from jaxrec.api.worlds import environment, fit, simulate
lazy from jaxrec.core.errors import UserError
lazy from jaxrec.core.settings import Settings, setting
lazy from jaxrec.runtime.cluster import connect
lazy from jaxrec.serving.policy import Policy
lazy from jaxrec.store.simulator import Simulator
lazy from jaxrec.training.loop import Loop

__all__ = [
    "Loop",
    "Policy",
    "Run",
    "Settings",
    "Simulator",
    "UserError",
    "__version__",
    "connect",
    "environment",
    "evaluate",
    "fit",
    "load",
    "report",
    "resume",
    "setting",
    "simulate",
    "sweep",
    "train",
]
