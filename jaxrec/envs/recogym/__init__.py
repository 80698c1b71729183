"""RecoGym v1 (Rohde et al., 2018) as pure functions, with its logs."""

from jaxrec.data.writing import write_log
from jaxrec.envs.recogym.env import RecoGym
from jaxrec.envs.recogym.log import Impressions, final_views, generate_log, impressions, read_log
from jaxrec.envs.recogym.settings import RecoGymSettings
from jaxrec.envs.recogym.truth import logged_states, regret, true_ctr

__all__ = [
    "Impressions",
    "RecoGym",
    "RecoGymSettings",
    "final_views",
    "generate_log",
    "impressions",
    "logged_states",
    "read_log",
    "regret",
    "true_ctr",
    "write_log",
]
