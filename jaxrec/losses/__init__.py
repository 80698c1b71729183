"""The mathematics of learning values and policies, free of any network."""

from jaxrec.losses.policy import clipped_surrogate, inclusion_chances, top_k_multiplier
from jaxrec.losses.quantiles import cvar_weights, quantile_huber, quantile_levels
from jaxrec.losses.returns import generalised_advantages
from jaxrec.losses.td import action_td, qtd, squared, state_td, vtd

__all__ = [
    "action_td",
    "clipped_surrogate",
    "cvar_weights",
    "generalised_advantages",
    "inclusion_chances",
    "qtd",
    "quantile_huber",
    "quantile_levels",
    "squared",
    "state_td",
    "top_k_multiplier",
    "vtd",
]
