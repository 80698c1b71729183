"""Seed-parallel training of reinforcement-learning recommenders."""

# Lazy, so that `jaxrec --help` does not wait for JAX.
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

__version__ = "0.2.0"
__all__ = [
    "Loop",
    "Policy",
    "Run",
    "Settings",
    "Simulator",
    "UserError",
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
