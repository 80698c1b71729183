"""Real users' histories, kept as bounds into one array of clicks."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.core.trees import Tree
from jaxrec.data.dataset import Dataset
from jaxrec.envs.protocol import PADDING, Observation
from jaxrec.ops.arrays import latest, rows


class Histories(Tree):
    """The observation before each of R rows of a log."""

    clicked: Array  # [C] every user's clicks, end to end
    bounds: Array  # [R, 3] the user, and where the history starts and ends in `clicked`

    @classmethod
    def of(cls, data: Dataset) -> Self:
        clicked = np.pad(data.clicked, (0, 1), constant_values=PADDING)  # never empty, so it can be indexed
        bounds = np.stack([data.user, data.history_start, data.history_end], 1)
        return cls(jnp.asarray(clicked, jnp.int32), jnp.asarray(bounds, jnp.int32))

    def observe(self, row: Array, length: int) -> Observation:
        user, start, end = rows(self.bounds, row).T
        return Observation(user, latest(self.clicked, start, end, length))
