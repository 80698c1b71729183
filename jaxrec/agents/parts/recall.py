"""A fixed summary of the session so far, for worlds that hide what a learner could have counted itself.

Shapes: B sessions, R numbers a response, F item features.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Transition
from jaxrec.ops.arrays import rows

STEPS = 100.0  # totals are divided by about a session's length, which keeps them near 1
FADING = 0.9


class Recall(NamedTuple):
    totals: Array  # [B, 2 + R] of steps, of reward, and of the responses to clicked items
    clicked: Array  # [B, F] a fading mean over steps of the clicked items' features
    shown: Array  # [B, F] the same for all shown items

    @classmethod
    def blank(cls, catalogue: Catalogue, sessions: int) -> Self:
        widths = 2 + catalogue.response_count, *[catalogue.items.shape[1]] * 2
        return cls(*(jnp.zeros((sessions, width), jnp.float32) for width in widths))

    def after(self, catalogue: Catalogue, step: Transition) -> Recall:
        clicks, vectors = step.clicks[..., None], rows(catalogue.items, step.action.slate)
        counted = [jnp.ones_like(step.reward), step.reward]
        if step.successor.responses is not None:
            counted.append((step.successor.responses * clicks).sum(1))
        return Recall(
            totals=self.totals + jnp.column_stack(counted).astype(jnp.float32) / STEPS,
            clicked=FADING * self.clicked + (1 - FADING) * (vectors * clicks).sum(1),
            shown=FADING * self.shown + (1 - FADING) * vectors.mean(1),
        )
