"""`dqn` with n-step targets: jaxrec train --plugin examples/n_step.py --agent n-step-dqn"""

from jaxrec import setting
from jaxrec.agents import QAgent
from jaxrec.replay import NStepReplay


class NStepDqn(QAgent):
    name = "n-step-dqn"
    steps: int = setting(3, "Rewards in a target, before it bootstraps.", low=1, high=32)

    def memory(self):
        return NStepReplay(self.replay_size, self.steps, self.gamma, updates=self.updates)
