"""Joins the parts of a neural learner: a network, a slate head, exploration and an optimiser.

Shapes: B sessions, K items a slate, N items, F item features.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.errors import FlaxError
from jax import Array

from jaxrec.agents.base import Metrics, ReplayAgent
from jaxrec.agents.parts.exploration import CatalogueNoise, Exploration, GaussianNoise
from jaxrec.agents.parts.network import Network, Networks
from jaxrec.agents.parts.objective import checked_losses
from jaxrec.agents.parts.recall import Recall
from jaxrec.agents.parts.slates import Ranking, SlateHead, TopK
from jaxrec.agents.parts.weights import Weights, annealed_adam
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Action, Observation, Transition
from jaxrec.core.settings import setting
from jaxrec.core.tracing import full_precision
from jaxrec.networks import ENCODERS, TOWERS, ItemHead, Preference
from jaxrec.networks.layers import PerItem


class DeepAgent(ReplayAgent[Weights]):
    """A learner with a neural network. A subclass gives `losses`, and may swap any part."""

    network_type: ClassVar[type[Network]] = Network

    encoder: str = setting("attention", "State encoder.", choices=ENCODERS)
    tower: str = setting("features", "Item vectors: fixed features, or learned.", choices=TOWERS)
    width: int = setting(32, "Size of the state.", low=1, high=4096)
    user_id: bool = setting(False, "Learn a vector for each user, beside the profile.")
    recall: bool = setting(False, "Also read running sums of the session's own slates and responses.")
    sigma: float = setting(0.06, "Standard deviation of the noise on the preference vector.", low=0, high=1e3)
    explore: str = setting(
        "vector", "`catalogue` also adds noise to every item's score.", choices=("vector", "catalogue")
    )
    item_noise: float = setting(0.5, "The scale of that noise, in units of a score.", low=0, high=1e3)
    rate: float = setting(2e-3, "Learning rate of the encoder and the actor.", low=0)
    item_rate: float = setting(3e-3, "Learning rate of each item's own weights, such as its bias.", low=0)
    vector_rate: float = setting(0.05, "Adagrad's learning rate of the `learned` tower's vectors.", low=0)
    pace: float = setting(
        1.0, "Multiplies every learning rate, so that one grid can tune any learner.", low=0
    )
    anneal: float = setting(1e-3, "Rates are divided by sqrt(1 + anneal × updates).", low=0)
    tau: float = setting(0.01, "Share of the way that the target weights move in an update.", above=0, high=1)

    def losses(self, nets: Networks, batch: Transition) -> Metrics:
        """Scalars by name. Each is logged, and their sum is minimised. To only log one, stop its gradient."""
        raise NotImplementedError

    def heads(self, catalogue: Catalogue) -> dict[str, nn.Module]:
        """Flax modules, which become the network's attributes. `catalogue.items` is the tower's `scored`."""
        return {"actor": ItemHead(catalogue.items, 4 * self.width)}

    def ranker(self, net: Network) -> ItemHead:
        """The head whose `all_scores` turns a preference vector into scores."""
        return net.actor

    def preference(self, net: Network, state: Array) -> Preference:
        """What items are ranked by, before any noise."""
        return net.actor(state)

    def slate_head(self, net: Network) -> SlateHead:
        """How scores become a slate, in training and in use."""
        return TopK()

    def exploration(self) -> Exploration:
        """How training departs from the greedy slate."""
        if self.explore == "catalogue":
            return CatalogueNoise(self.sigma, self.item_noise)
        return GaussianNoise(self.sigma)

    def optimiser(self) -> optax.GradientTransformation:
        """Any optax transformation of all weights but item tables. By default, Adam at each group's rate."""
        return annealed_adam(self._rate_of_each, self.anneal)

    def items_read(self, catalogue: Catalogue, batch: Transition) -> Array:
        """The items (any shape) whose learned vectors the losses read. An update moves no others."""
        return batch.action.slate if batch.action.shortlist is None else batch.action.shortlist.items

    def rates(self) -> Mapping[str, float]:
        """Learning rates, by head, of those that do not use `rate`."""
        return {}

    def network(self, params: dict, catalogue: Catalogue) -> Network:
        """The network, bound to weights such as `state.params`."""
        return self.network_type(self, catalogue).bind({"params": params})

    def ranking(self, net: Network, state: Array, banned: Array | None = None) -> Ranking:
        """How `net` ranks items for encoded states, for the slate head and exploration to work on."""
        vector, score = self.preference(net, state).vector, self.ranker(net).all_scores
        return Ranking(state, vector, score, banned, self.slate_head(net), net.catalogue.slate_size)

    def ranking_of(self, net: Network, observation: Observation, banned: Array | None = None) -> Ranking:
        """`ranking` for sessions that are not yet encoded."""
        return self.ranking(net, net.encode(observation), banned)._replace(observation=observation)

    def log_prob(self, net: Network, state: Array, batch: Transition) -> Array:
        """[B] the log probability that exploring with `net` takes the batch's actions, with its gradient."""
        ranking = self.ranking(net, state, net.catalogue.all_bans(batch.observation, batch.action.banned))
        return self.exploration().log_prob(ranking._replace(observation=batch.observation), batch.action)

    def initial_carry(self, catalogue: Catalogue, sessions: int) -> Any:
        return Recall.blank(catalogue, sessions) if self.recall else None

    def remember(self, policy: Any, catalogue: Catalogue, step: Transition) -> Any:
        return step.observation.carry.after(catalogue, step)

    def init(self, key: Array, catalogue: Catalogue) -> Weights:
        observation = catalogue.blank(1)._replace(carry=self.initial_carry(catalogue, 1))

        # Running everything once creates exactly the heads that are used.
        def use(net: Network) -> Metrics:
            action = self.exploration().act(key, self.ranking_of(net, observation))
            batch = _blank_step(observation, action)._replace(keys=key[None])
            if self.memory().rollout:
                batch = jax.tree.map(lambda x: x[None], batch)
            return self.losses(Networks(net, net, net), batch)

        state = Weights.start(
            nn.init(use, self.network_type(self, catalogue))(key)["params"], self.optimiser()
        )
        return state.replace(served=self._served(state.params, catalogue, observation))

    def act(
        self,
        key: Array,
        state: Weights,
        catalogue: Catalogue,
        observation: Observation,
        banned: Array | None = None,
    ) -> Action:
        net, exploration = self.network(state.params, catalogue), self.exploration()
        action = exploration.act(key, self.ranking_of(net, observation, banned))
        if exploration.depends_on_bans:
            return action._replace(banned=catalogue.further_bans(observation, banned))
        return action

    def update(self, state: Weights, catalogue: Catalogue, batch: Transition) -> tuple[Weights, Metrics]:
        def total(params: dict) -> tuple[Array, Metrics]:
            nets = Networks(*(self.network(p, catalogue) for p in (params, state.params, state.averaged)))
            metrics = checked_losses(self.losses(nets, batch))
            return jnp.asarray(sum(metrics.values())), metrics

        gradients, metrics = jax.grad(total, has_aux=True)(state.params)
        state = state.step(gradients, self.optimiser(), self.tau)
        items = self.items_read(catalogue, batch)
        return state.step_rows(gradients, items, self.pace * self.vector_rate), metrics

    def policy(self, state: Weights) -> dict:
        """The averaged weights, which rank better than the noisy latest ones."""
        return {name: weights for name, weights in state.averaged.items() if name in state.served}

    def scores(self, policy: dict, catalogue: Catalogue, observation: Observation) -> Array:
        return self.ranking_of(self.network(policy, catalogue), observation).scores()

    @full_precision()
    def recommend(
        self,
        policy: dict,
        catalogue: Catalogue,
        observation: Observation,
        k: int,
        banned: Array | None = None,
    ) -> tuple[Array, Array]:
        net = self.network(policy, catalogue)
        if type(head := self.slate_head(net)) is TopK:  # then `scores` decides, which a subclass may change
            return super().recommend(policy, catalogue, observation, k, banned)
        banned = catalogue.all_bans(observation, banned)
        return head.choose(self.ranking_of(net, observation, banned)._replace(size=k))

    def _rate_of_each(self, params: dict) -> dict:
        def within(weights: Any, rate: float) -> Any:
            def per_item(x: Any) -> bool:
                return isinstance(x, PerItem)

            return jax.tree.map(lambda x: self.item_rate if per_item(x) else rate, weights, is_leaf=per_item)

        rates = {name: within(part, self.rates().get(name, self.rate)) for name, part in params.items()}
        return jax.tree.map(lambda rate: self.pace * rate, rates)

    def _served(self, params: dict, catalogue: Catalogue, observation: Observation) -> tuple[str, ...]:
        """Traces the policy without each head in turn, so that snapshots leave out the critics."""

        def serve(policy: dict) -> Any:
            slate = self.recommend(policy, catalogue, observation, catalogue.slate_size)
            scores = self.scores(policy, catalogue, observation)
            if observation.carry is None:
                return slate, scores
            step = _blank_step(observation, Action.plain(slate[0]))
            return slate, scores, self.remember(policy, catalogue, step)

        def needs(name: str) -> bool:
            try:
                jax.eval_shape(serve, {other: params[other] for other in params if other != name})
            except FlaxError, KeyError:
                return True
            return False

        return tuple(filter(needs, params))


def click_loss(net: Network, preference: Preference, batch: Transition) -> Array:
    """The mean cross-entropy between the actor's scores of the slate, as logits, and its clicks."""
    logits = net.actor.slate_scores(preference, batch.action.slate)
    return optax.sigmoid_binary_cross_entropy(logits, batch.clicks).mean()


def _blank_step(observation: Observation, action: Action) -> Transition:
    clicks, no = action.slate < 0, jnp.zeros(1, bool)
    return Transition(observation, action, clicks, clicks.astype(jnp.float32), no, observation, no)
