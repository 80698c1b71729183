"""A learner's neural network: an item tower, a state encoder and its heads."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxrec.agents.parts.topics import by_topic
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Observation
from jaxrec.networks import ENCODERS, TOWERS
from jaxrec.ops.arrays import rows


class Network(nn.Module):
    """Each of the learner's `heads` is an attribute, such as `net.actor`. The tower's `read` is `items`."""

    agent: Any
    """The learner that it belongs to."""
    catalogue: Catalogue
    """The world's, with the features from before the tower."""

    def setup(self) -> None:
        agent = self.agent
        self.tower = TOWERS[agent.tower]()
        self.items, scored = self.tower(self.catalogue)
        self.encoder = ENCODERS[agent.encoder](agent.width)
        if agent.user_id:
            self.user_ids = nn.Embed(len(self.catalogue.users), agent.width, embedding_init=nn.zeros_init())
        for name, head in agent.heads(self.catalogue.replace(items=scored)).items():
            setattr(self, name, head)

    def encode(self, observation: Observation) -> Array:
        """[B, width] the state."""
        known, history = [self.catalogue.profiles(observation)], observation.history
        if self.agent.user_id:
            known.append(rows(self.user_ids.embedding, observation.user) * (observation.user >= 0)[:, None])
        if self.catalogue.topic_count:  # such as how near the nearest topic is to boring the user
            topics = by_topic(self.catalogue, observation)
            known += [topics.min(1), topics.mean(1), topics.max(1)]
        revealed = jax.tree.leaves((observation.features, observation.responses, observation.carry))
        profile = jnp.concatenate(known + [x.reshape(len(history), -1) for x in revealed], -1)
        return self.encoder(profile, rows(self.items, history), history >= 0)


class Networks(NamedTuple):
    """Three views of a learner's weights, for its losses."""

    online: Network
    """The one being trained."""
    frozen: Network
    """The same weights, which gradients pass through but do not change."""
    target: Network
    """A slow average of past weights."""
