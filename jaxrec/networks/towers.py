"""Item towers: the catalogue's features [N, F] become the vectors [N, F'] that encoders and heads use."""

from typing import Any

import flax.linen as nn
from jax import Array

from jaxrec.core.registry import Registry
from jaxrec.networks.layers import per_item_zeros

TOWERS = Registry[Any]()
"""Towers by name. Add a Flax module with `@TOWERS.register(NAME)`; it is built without arguments."""


@TOWERS.register("features")
class FeatureTower(nn.Module):
    """The features as they are."""

    def __call__(self, features: Array) -> Array:
        return features


@TOWERS.register("learned")
class LearnedTower(nn.Module):
    """A free vector for each item, which starts at its features."""

    @nn.compact
    def __call__(self, features: Array) -> Array:
        offsets: Any = self.param("offsets", per_item_zeros, features.shape)
        return features + offsets
