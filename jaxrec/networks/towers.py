"""Item towers: a catalogue becomes the vectors that stand for its items in a learner's network."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.core.catalogue import Catalogue
from jaxrec.core.registry import Registry
from jaxrec.networks.layers import ItemTable

TOWERS = Registry[Any]()
"""Towers by name. Add a Flax module with `@TOWERS.register(NAME)`: it maps a `Catalogue` to `ItemVectors`."""


class ItemVectors(NamedTuple):
    """What a tower gives. Both may be the same array."""

    read: Array
    """[N, F] what encoders and critics see of an item."""
    scored: Array
    """[N, F] what heads multiply a preference vector with."""


@TOWERS.register("features")
class FeatureTower(nn.Module):
    """The catalogue's features as they are."""

    def __call__(self, catalogue: Catalogue) -> ItemVectors:
        return ItemVectors(catalogue.items, catalogue.items)


@TOWERS.register("learned")
class LearnedTower(nn.Module):
    """A free vector to score each item by, which starts at the catalogue's.

    A history is read through the starting vectors. That ranks as well as learning those too, and an update
    then touches only the items that were shown.
    """

    @nn.compact
    def __call__(self, catalogue: Catalogue) -> ItemVectors:
        start = catalogue.items if catalogue.vectors is None else catalogue.vectors
        scored: Any = self.param("vectors", lambda _: ItemTable(jnp.copy(start)))
        return ItemVectors(start, scored)
