"""Simulated users, behind one protocol."""

from jaxrec.envs.protocol import (
    PADDING,
    Catalogue,
    Environment,
    Names,
    Observation,
    Step,
    static,
    where_sessions,
)
from jaxrec.envs.wrappers import Wrapper

__all__ = [
    "PADDING",
    "Catalogue",
    "Environment",
    "Names",
    "Observation",
    "Step",
    "Wrapper",
    "static",
    "where_sessions",
]
