"""A learner of your own: advantage-weighted regression (Peng et al., 2019).

jaxrec sweep --plugin examples/own_learner.py --agent awr --grid td=standard,decomposed
"""

import jax.numpy as jnp

from jaxrec import setting
from jaxrec.agents import Metrics, Networks, Replayed, TDAgent


class Awr(TDAgent):
    name = "awr"
    standard_learns = "v"  # an advantage needs V; decomposed TD adds Q by itself

    sigma: float = 0.3  # a new default for an inherited setting
    temperature: float = setting(0.5, "Lower imitates only the best actions.", above=0)

    def own_losses(self, nets: Networks, replayed: Replayed) -> Metrics:
        """Imitates the replayed actions, and the better ones more."""
        weight = jnp.exp(jnp.minimum(replayed.advantage / self.temperature, 3))  # [B]
        return {"loss_actor": -jnp.mean(weight * replayed.log_prob)}
