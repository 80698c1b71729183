"""The user response model: a logit for each behaviour on each item shown."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaxrec.core.settings import Settings, setting
from jaxrec.core.trees import Tree, static
from jaxrec.envs.protocol import Observation
from jaxrec.envs.slate.choice import Choice
from jaxrec.networks.encoders import ENCODERS
from jaxrec.networks.layers import MLP
from jaxrec.ops.arrays import rows
from jaxrec.ops.topk import linear_scores


class ModelSettings(Settings):
    choice: str = setting(
        "auto",
        "Also model which items people choose. `auto` does so for ratings and for logs of clicks alone.",
        choices=("auto", "true", "false"),
    )
    choice_rate: float = setting(0.01, "Adam's learning rate for the choice model.", above=0)
    encoder: str = setting("attention", "State encoder of the response model.", choices=ENCODERS)
    width: int = setting(32, "Size of its state and item vectors.", low=1, high=1024)
    history: int = setting(50, "Clicks that a history holds.", low=1, high=1000)
    user_id: bool = setting(True, "Learn a vector and a bias for each user, beside the profile.")
    rate: float = setting(3e-3, "Adam's learning rate.", above=0)
    shrink: float = setting(10.0, "Weight of the Gaussian prior on id vectors.", low=0)
    epochs: int = setting(40, "Most passes over the log; validation rows stop it sooner.", low=0)
    seed: int = setting(0, "Seed of the fit.", low=0)


class Taste(nn.Module):
    """Turns a user and a history into a vector and an intercept for each of A behaviours."""

    encoder: str
    width: int
    behaviours: int

    @nn.compact
    def __call__(self, profiles: Array, vectors: Array, observation: Observation) -> Array:
        """`profiles` is [U, G] and `vectors` [N, D]. Returns [B, A, D + 1]."""
        profile, history = rows(profiles, observation.user), observation.history
        state = ENCODERS[self.encoder](self.width)(profile, rows(vectors, history), history >= 0)
        head = MLP([2 * self.width], self.behaviours * (self.width + 1), gain=0.1)
        return head(jnp.concatenate([state, profile], -1)).reshape(len(history), self.behaviours, -1)


class Response(Tree):
    """A response model with its user and item tables worked out, so that a step only reads rows.

    With a `choice`, the odds of a behaviour are the chance that the user would choose the item next and then
    respond so, over the chance of a typical chosen item.
    """

    network: Taste = static()
    weights: dict
    profiles: Array  # [U, G]
    vectors: Array  # [N, D]
    user_bias: Array  # [U, A]
    item_bias: Array  # [N, A]
    choice: Choice | None = None

    def slate_logits(self, observation: Observation, slate: Array) -> Array:
        """[B, K, A] for the items of `slate` [B, K]."""
        taste, intercept = self._taste(observation)
        match = jnp.einsum("bad,bkd->bka", taste, rows(self.vectors, slate))
        logits = match + intercept[:, None] + rows(self.item_bias, slate)
        if self.choice is None:
            return logits
        liked = nn.log_sigmoid(logits)
        if not self.choice.with_liking:  # then other behaviours count relative to the click
            liked -= liked[..., :1]
        return liked + self.choice.log_chances(observation.history, slate)[..., None] - self.choice.typical

    def click_logits(self, observation: Observation) -> Array:
        """[B, N] for the whole catalogue."""
        taste, intercept = self._taste(observation)
        logits = linear_scores(taste[:, 0], self.vectors, self.item_bias[:, 0]) + intercept[:, :1]
        if self.choice is None:
            return logits
        chosen = self.choice.log_chances(observation.history) - self.choice.typical
        return chosen + nn.log_sigmoid(logits) if self.choice.with_liking else chosen

    def _taste(self, observation: Observation) -> tuple[Array, Array]:
        out = jnp.asarray(self.network.apply(self.weights, self.profiles, self.vectors, observation))
        return out[..., :-1], out[..., -1] + rows(self.user_bias, observation.user)
