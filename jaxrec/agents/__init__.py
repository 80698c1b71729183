"""The learners, the classes to start one from, and the parts to build it with."""

# Importing a learner registers its name in `AGENTS`.
from jaxrec.agents.actor_critic import a2c, ddpg, hac, sac, td3  # noqa: F401
from jaxrec.agents.bandits import linucb, logistic, neighbours, ucb  # noqa: F401
from jaxrec.agents.base import AGENTS, Agent, Metrics, ReplayAgent
from jaxrec.agents.baselines import fixed, supervised  # noqa: F401
from jaxrec.agents.deep import DeepAgent, click_loss
from jaxrec.agents.parts.building import BuiltSlate, SampledPicks
from jaxrec.agents.parts.critics import Critic, ItemCritic, SlateCritic, VectorCritic
from jaxrec.agents.parts.exploration import (
    CatalogueNoise,
    EpsilonGreedy,
    Exploration,
    GaussianNoise,
    SampledSlates,
)
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.parts.slates import OneAtATime, Ranking, SlateHead, TopK
from jaxrec.agents.parts.td import TD
from jaxrec.agents.parts.weights import Weights
from jaxrec.agents.policy_gradient import ppo, reinforce  # noqa: F401
from jaxrec.agents.q_learning import dqn, qrdqn, slateq, sqn  # noqa: F401
from jaxrec.agents.q_learning.base import QAgent
from jaxrec.agents.td import Replayed, TDAgent
from jaxrec.core.experience import Action, Transition

__all__ = [
    "AGENTS",
    "TD",
    "Action",
    "Agent",
    "BuiltSlate",
    "CatalogueNoise",
    "Critic",
    "DeepAgent",
    "EpsilonGreedy",
    "Exploration",
    "GaussianNoise",
    "ItemCritic",
    "Metrics",
    "Network",
    "Networks",
    "OneAtATime",
    "QAgent",
    "Ranking",
    "ReplayAgent",
    "Replayed",
    "SampledPicks",
    "SampledSlates",
    "SlateCritic",
    "SlateHead",
    "TDAgent",
    "TopK",
    "Transition",
    "VectorCritic",
    "Weights",
    "click_loss",
]
