"""Item towers, state encoders and heads: one code for the response model and the learners."""

from jaxrec.networks.encoders import ENCODERS
from jaxrec.networks.heads import ItemHead, Preference
from jaxrec.networks.layers import MLP, per_item_zeros
from jaxrec.networks.towers import TOWERS

__all__ = ["ENCODERS", "MLP", "TOWERS", "ItemHead", "Preference", "per_item_zeros"]
