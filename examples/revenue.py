# A click earns its item's price: jaxrec train --plugin examples/revenue.py --env revenue:demo --agent dqn
import jax

from jaxrec.envs import Wrapper


class Revenue(Wrapper):
    name = "revenue"
    prices: jax.Array  # [N]

    @classmethod
    def tables(cls, inner):  # made-up prices; look your own up by `inner.catalogue.ids().items`
        return {"prices": 2 * (1 - inner.catalogue.popularity / (inner.catalogue.popularity.max() + 1))}

    def click_values(self):
        return self.prices

    def step(self, key, state, slate):
        state, step = self.inner.step(key, state, slate)
        return state, step._replace(rewards=step.clicks * self.prices[slate])
