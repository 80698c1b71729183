"""Seed-parallel training of reinforcement-learning recommenders.

Names are imported on first use, so that `jaxrec --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "jaxrec.api": (
        "fit",
        "train",
        "sweep",
        "resume",
        "evaluate",
        "load",
        "report",
        "simulate",
        "environment",
    ),
    "jaxrec.envs.slate.simulator": ("Simulator",),
    "jaxrec.errors": ("UserError",),
    "jaxrec.policy": ("Policy",),
    "jaxrec.run": ("Run",),
    "jaxrec.settings": ("Settings", "setting"),
    "jaxrec.training.cluster": ("connect",),
    "jaxrec.training.loop": ("Loop",),
}

if TYPE_CHECKING:
    # ruff: noqa: F401
    from jaxrec.api import environment, evaluate, fit, load, report, resume, simulate, sweep, train
    from jaxrec.envs.slate.simulator import Simulator
    from jaxrec.errors import UserError
    from jaxrec.policy import Policy
    from jaxrec.run import Run
    from jaxrec.settings import Settings, setting
    from jaxrec.training.cluster import connect
    from jaxrec.training.loop import Loop


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(home), name)
    raise AttributeError(f"module 'jaxrec' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
