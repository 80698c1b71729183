"""The three worlds of RecSim 0.2.4 (Ie et al., 2019)."""

from jaxrec.envs.recsim.evolution import InterestEvolution
from jaxrec.envs.recsim.exploration import InterestExploration
from jaxrec.envs.recsim.satisfaction import LongTermSatisfaction

__all__ = ["InterestEvolution", "InterestExploration", "LongTermSatisfaction"]
