"""What the neural learners share: a network, Gaussian exploration, and minimising their losses."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.stats import norm

from jaxrec.agents.base import Action, Metrics, ReplayAgent, Transition
from jaxrec.agents.descent import Descent
from jaxrec.core.errors import UserError
from jaxrec.core.settings import setting
from jaxrec.envs.protocol import Catalogue, Observation
from jaxrec.networks.encoders import ENCODERS
from jaxrec.networks.heads import ItemHead, Preference
from jaxrec.networks.layers import rows
from jaxrec.ops.topk import best_items


class Network(nn.Module):
    """A state encoder, and the heads that the agent names as attributes, such as `net.actor`."""

    agent: Any
    catalogue: Catalogue

    def setup(self) -> None:
        self.encoder = ENCODERS[self.agent.encoder](self.agent.width)
        if self.agent.user_id:
            self.user_ids = nn.Embed(
                len(self.catalogue.users), self.agent.width, embedding_init=nn.zeros_init()
            )
        for name, head in self.agent.heads(self.catalogue).items():
            setattr(self, name, head)

    def encode(self, observation: Observation) -> Array:
        """[B, width]"""
        profile, history = self.catalogue.profiles(observation), observation.history
        if self.agent.user_id:
            own = rows(self.user_ids.embedding, observation.user) * (observation.user >= 0)[:, None]
            profile = jnp.concatenate([profile, own], -1)
        return self.encoder(profile, rows(self.catalogue.items, history), history >= 0)


class Networks(NamedTuple):
    online: Network  # the one being trained
    frozen: Network  # the same weights, which gradients pass through but do not change
    target: Network  # a slow average of past weights


class DeepAgent(ReplayAgent):
    """A subclass gives `losses`, and may change its `heads` and the `preference` that ranks items."""

    ranker: ClassVar[str] = "actor"  # the `ItemHead` whose scores choose the slate
    network_type: ClassVar[type[Network]] = Network

    encoder: str = setting("attention", "State encoder.", choices=tuple(ENCODERS))
    width: int = setting(32, "Size of the state.", low=1, high=4096)
    user_id: bool = setting(False, "Learn a vector for each user, beside the profile.")
    sigma: float = setting(0.06, "Standard deviation of the noise on the preference vector.", low=0, high=1e3)
    rate: float = setting(2e-3, "Learning rate of the encoder and the actor.", low=0)
    item_rate: float = setting(3e-3, "Learning rate of each item's own bias.", low=0)
    anneal: float = setting(1e-3, "Rates are divided by sqrt(1 + anneal × updates).", low=0)
    tau: float = setting(0.01, "Share of the way that the target weights move in an update.", above=0, high=1)

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        return {"actor": ItemHead(catalogue.items, 4 * self.width)}

    def preference(self, net: Network, state: Array) -> Preference:
        """What items are ranked by, before noise. Its vector [B, F] is the papers' hyper-action."""
        return net.actor(state)

    def losses(self, nets: Networks, batch: Transition) -> Metrics:
        """Scalars to log. The sum of those whose names start with "loss" is minimised."""
        raise NotImplementedError

    def rates(self) -> Mapping[str, float]:
        """Learning rates of the heads that do not use `rate`."""
        return {}

    def network(self, params: dict, catalogue: Catalogue) -> Network:
        return self.network_type(self, catalogue).bind({"params": params})

    def rank(self, net: Network, vector: Array, banned: Array | None = None) -> Array:
        """The slates [B, K] that preference vectors [B, F] choose."""
        return best_items(getattr(net, self.ranker).all_scores, vector, net.catalogue.slate_size, banned)[0]

    def choose(self, net: Network, state: Array, vector: Array, banned: Array | None) -> Array:
        """The slates that acting shows. Override it if they depend on more of the state than `vector`."""
        return self.rank(net, vector, banned)

    def log_prob(self, mean: Array, vector: Array) -> Array:
        """[B] log density of the exploring policy at `vector`."""
        return norm.logpdf(vector, mean, jnp.maximum(self.sigma, 1e-6)).sum(-1)

    def init(self, key: Array, catalogue: Catalogue) -> Descent:
        # Running the losses once creates exactly the heads that they use.
        def use(net: Network) -> Metrics:
            return self.losses(Networks(net, net, net), _blank_transition(net))

        return Descent.start(nn.init(use, self.network_type(self, catalogue))(key)["params"])

    def act(
        self,
        key: Array,
        state: Descent,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        net = self.network(state.params, catalogue)
        encoded = net.encode(observation)
        mean = self.preference(net, encoded).vector
        vector = mean + self.sigma * jax.random.normal(key, mean.shape)
        return Action(self.choose(net, encoded, vector, banned), vector, self.log_prob(mean, vector))

    def update(self, state: Descent, catalogue: Catalogue, batch: Transition) -> tuple[Descent, Metrics]:
        def total(params: dict) -> tuple[Array, Metrics]:
            nets = Networks(*(self.network(p, catalogue) for p in (params, state.params, state.target)))
            metrics = self.losses(nets, batch)
            return _minimised(metrics), metrics

        def rate(path: list[str]) -> float:
            return self.item_rate if path[-1] == "item_bias" else self.rates().get(path[0], self.rate)

        gradients, metrics = jax.grad(total, has_aux=True)(state.params)
        return state.step(gradients, rate, self.anneal, self.tau), metrics

    def policy(self, state: Descent) -> dict:
        """The averaged weights, which rank better than the noisy latest ones, without the critics."""
        critics = {"v", "q"} - {self.ranker}
        return {name: weights for name, weights in state.target.items() if name not in critics}

    def scores(self, policy: dict, catalogue: Catalogue, observation: Observation) -> Array:
        net = self.network(policy, catalogue)
        return getattr(net, self.ranker).all_scores(self.preference(net, net.encode(observation)).vector)


def click_loss(net: Network, preference: Preference, batch: Transition) -> Array:
    """Item-wise supervision: cross-entropy between the actor's scores of the slate and its clicks."""
    logits = net.actor.slate_scores(preference, batch.action.slate)
    return optax.sigmoid_binary_cross_entropy(logits, batch.clicks).mean()


def _minimised(metrics: Metrics) -> Array:
    """The sum of the losses, after checking for the slips that would train nothing."""
    for name, value in metrics.items():
        if jnp.ndim(value):
            raise UserError(f"{name} must be a scalar, not of shape {jnp.shape(value)}. Take its mean.")
        if "loss" in name and not name.startswith("loss"):
            warnings.warn(f'{name} is logged but not minimised: it does not start with "loss".', stacklevel=2)
    losses = [value for name, value in metrics.items() if name.startswith("loss")]
    if not losses:
        raise UserError(f'Nothing is minimised: none of {list(metrics)} starts with "loss".')
    return jnp.asarray(sum(losses))


def _blank_transition(net: Network) -> Transition:
    catalogue = net.catalogue
    observation = Observation(jnp.zeros(1, int), jnp.zeros((1, catalogue.history_length), int))
    slate = jnp.zeros((1, catalogue.slate_size), int)
    action = Action(slate, net.agent.preference(net, net.encode(observation)).vector, jnp.zeros(1))
    return Transition(observation, action, slate > 0, slate * 0.0, jnp.zeros(1, bool), observation)
