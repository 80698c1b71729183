"""Clipping and a schedule: jaxrec train --plugin examples/own_optimiser.py --agent clipped-dqn"""

import optax

from jaxrec.agents import QAgent


class ClippedDqn(QAgent):
    name = "clipped-dqn"

    def optimiser(self):
        schedule = optax.scale_by_schedule(optax.cosine_decay_schedule(1.0, 30_000, alpha=0.1))
        return optax.chain(optax.clip_by_global_norm(1.0), super().optimiser(), schedule)
