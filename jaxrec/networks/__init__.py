"""Item towers, state encoders and heads: one code for the response model and the learners."""

from jaxrec.networks.encoders import ENCODERS
from jaxrec.networks.heads import ItemHead, Preference
from jaxrec.networks.layers import MLP, ItemTable, per_item_zeros
from jaxrec.networks.towers import TOWERS, ItemVectors

__all__ = [
    "ENCODERS",
    "MLP",
    "TOWERS",
    "ItemHead",
    "ItemTable",
    "ItemVectors",
    "Preference",
    "per_item_zeros",
]
