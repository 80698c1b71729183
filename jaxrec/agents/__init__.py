"""The learners. Importing one registers its name in `AGENTS`."""

from jaxrec.agents import (  # noqa: F401
    a2c,
    ddpg,
    dqn,
    fixed,
    hac,
    linucb,
    logistic,
    neighbours,
    qrdqn,
    sqn,
    supervised,
    ucb,
)
from jaxrec.agents.base import AGENTS, Action, Agent, Metrics, ReplayAgent, Transition
from jaxrec.agents.deep import DeepAgent, Network, Networks, click_loss
from jaxrec.agents.td import Replayed, TDAgent

__all__ = [
    "AGENTS",
    "Action",
    "Agent",
    "DeepAgent",
    "Metrics",
    "Network",
    "Networks",
    "ReplayAgent",
    "Replayed",
    "TDAgent",
    "Transition",
    "click_loss",
]
