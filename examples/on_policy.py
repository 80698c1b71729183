"""An on-policy learner: PPO (Schulman et al., 2017) with generalised advantage estimation.

jaxrec train --plugin examples/on_policy.py --agent example-ppo --iterations 2000
"""

import jax.numpy as jnp
from jax.lax import stop_gradient

from jaxrec import setting
from jaxrec.agents import DeepAgent, SampledSlates
from jaxrec.losses import generalised_advantages
from jaxrec.networks import MLP
from jaxrec.replay import Rollout


class Ppo(DeepAgent):
    name = "example-ppo"

    steps: int = setting(8, "Steps of every session in a rollout.", low=1)
    updates: int = 4
    tau: float = 0.1
    gamma: float = setting(0.9, "Discount.", low=0, high=1)
    lam: float = setting(0.9, "GAE's λ: 0 trusts V, and 1 trusts the rollout.", low=0, high=1)
    clip: float = setting(0.2, "How far an action's probability may move in one iteration.", above=0)

    def memory(self):
        return Rollout(self.steps, updates=self.updates)  # batches have leading axes [T, B]

    def exploration(self):
        return SampledSlates(temperature=1.0)

    def heads(self, catalogue):
        return super().heads(catalogue) | {"value": MLP([64], 1, gain=0.1)}

    def losses(self, nets, batch):
        steps, flat = batch.left.shape, batch.flattened()  # networks take one leading axis
        net = nets.online
        state = net.encode(flat.observation)
        value = net.value(state)[:, 0]
        next_value = nets.frozen.value(nets.frozen.encode(flat.successor))[:, 0]
        errors = stop_gradient(flat.reward + flat.discount(self.gamma) * next_value - value)
        advantage = generalised_advantages(errors.reshape(steps), batch.ended, self.gamma * self.lam).ravel()

        ratio = jnp.exp(self.log_prob(net, state, flat) - flat.action.log_prob)
        scaled = (advantage - advantage.mean()) / (advantage.std() + 1e-6)
        gain = jnp.minimum(ratio * scaled, jnp.clip(ratio, 1 - self.clip, 1 + self.clip) * scaled)
        return {
            "loss_actor": -gain.mean(),
            "loss_value": 0.5 * jnp.mean((stop_gradient(value) + advantage - value) ** 2),
        }
