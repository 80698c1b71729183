"""What a world and a learner tell each other.

Shapes: B sessions, K items a slate, H items of history, C candidates, F item features.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

PADDING = -1


class Observation(NamedTuple):
    """What a learner sees of B sessions. A world fills the optional fields that its `Catalogue` declares."""

    user: Array
    """[B] int32, a row of `Catalogue.users`."""
    history: Array
    """[B, H] item numbers, oldest first, padded on the left with `PADDING`."""
    features: Array | None = None
    """[B, `Catalogue.feature_count`] whatever the world reveals now, such as the user's interests."""
    candidates: Array | None = None
    """[B, C] the only items that may be shown now. `PADDING` stands for no item."""
    responses: Array | None = None
    """[B, K, `Catalogue.response_count`] the responses to the last slate; zeros as a session starts."""
    carry: Any = None
    """The learner's own summary of the session so far: see `Agent.remember`. A world leaves it out."""


class Step(NamedTuple):
    """What happened when a slate was shown."""

    successor: Observation
    """The same session's next observation, even if the session has ended."""
    clicks: Array
    """[B, K] bool."""
    rewards: Array
    """[B, K] each item's reward."""
    chances: Array
    """[B, K] true click probabilities. They are for metrics, and never shown to a learner."""
    left: Array
    """[B] bool: the user left, so the future is worth nothing."""
    timed_out: Array
    """[B] bool: a step limit ended the session, so the future still has its value."""
    own_reward: Array | None = None
    """[B] the step's reward, if that is not the mean of `rewards`."""
    scale: Array | None = None
    """[B] multiplies that mean, so K gives the sum. Unlike `own_reward`, it follows a change of `rewards`."""

    @property
    def reward(self) -> Array:
        """[B] what a learner maximises the sum of."""
        if self.own_reward is not None:
            return self.own_reward
        if self.scale is None:
            return self.rewards.mean(-1)
        return self.rewards.sum(-1) * (self.scale / self.rewards.shape[-1])

    def summed(self) -> Self:
        """The same step, whose reward is the sum of `rewards`."""
        return self._replace(scale=jnp.full(self.left.shape, self.rewards.shape[-1], jnp.float32))

    @property
    def ended(self) -> Array:
        """[B] bool: the session is over, for either reason."""
        return self.left | self.timed_out


class Shortlist(NamedTuple):
    """The items that a slate was picked from."""

    items: Array
    """[B, any]"""
    scores: Array
    """[B, any], with -inf for those that could not be shown."""


class Action(NamedTuple):
    """What a learner did."""

    slate: Array
    """[B, K] item numbers."""
    vector: Array
    """[B, F] the preference vector that ranked the slate, noise included. F is 0 if there was none."""
    log_prob: Array
    """[B] log probability (or density) of the action under the policy that acted; NaN if a log lacks it."""
    banned: Array | None = None
    """[B, any] offered items that could not be shown, where `log_prob` depends on them."""
    shortlist: Shortlist | None = None
    """Where `log_prob` is that of picking the slate from a shortlist."""

    @classmethod
    def plain(cls, slate: Array) -> Self:
        """A slate [B, K] that no vector ranked."""
        return cls(slate, jnp.zeros((len(slate), 0)), jnp.zeros(len(slate)))


class Transition(NamedTuple):
    """B steps of experience, as a learner's `update` gets them. Fields mean what they do in `Step`."""

    observation: Observation
    """What the learner saw."""
    action: Action
    """What it did."""
    clicks: Array
    """[B, K] bool."""
    rewards: Array
    """[B, K]"""
    left: Array
    """[B] bool."""
    successor: Observation
    """What the same session showed next."""
    timed_out: Array | None = None
    """[B] bool."""
    own_reward: Array | None = None
    """[B]. Read `reward` instead."""
    span: Array | None = None
    """[B] steps from `observation` to `successor`, where a memory has joined several into one."""
    keys: Array | None = None
    """[B] a fresh random key for each row."""

    @classmethod
    def of(cls, observation: Observation, action: Action, step: Step) -> Self:
        """A step as the learner may know it: without the true click probabilities."""
        own_reward = step.own_reward if step.scale is None else step.reward
        outcome = step.clicks, step.rewards, step.left, step.successor, step.timed_out, own_reward
        return cls(observation, action, *outcome)

    @property
    def reward(self) -> Array:
        """[B] the step's reward, or the discounted sum over `span` steps."""
        return self.rewards.mean(-1) if self.own_reward is None else self.own_reward

    @property
    def ended(self) -> Array:
        """[B] bool: the session is over, so its next row belongs to another user."""
        return self.left if self.timed_out is None else self.left | self.timed_out

    @property
    def key(self) -> Array:
        """One random key, new in each update."""
        assert self.keys is not None, "Only a batch from a `Loop` has keys."
        return self.keys.ravel()[0]

    def flattened(self) -> Transition:
        """A rollout's leading axes [T, B] as one of T × B."""
        return jax.tree.map(lambda x: x.reshape(self.left.size, *x.shape[self.left.ndim :]), self)

    def discount(self, gamma: Array | float) -> Array:
        """[B] the weight of the successor's value: 0 once the user has left, but not after a step limit."""
        return (gamma if self.span is None else gamma**self.span) * ~self.left
