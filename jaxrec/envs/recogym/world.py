"""RecoGym's hidden item tables, and how a user's interests ω turn into views and clicks.

Shapes: B users, N items, K dimensions of interest.
"""

import heapq
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrec.envs.recogym.settings import RecoGymSettings


class World(NamedTuple):
    gamma: Array  # [N, K]
    mu_organic: Array  # [N]
    beta: Array  # [N, K]
    mu_bandit: Array  # [N]

    def view_logits(self, omega: Array) -> Array:
        """[B, N] logits of the next organic view."""
        return jnp.matmul(omega, self.gamma.T, precision="highest") + self.mu_organic

    def click_logits(self, omega: Array) -> Array:
        """[B, N] the argument of `click_curve` for every item."""
        return jnp.matmul(omega, self.beta.T, precision="highest") + self.mu_bandit

    def click_chance(self, omega: Array, item: Array) -> Array:
        """[B] the chance that each user clicks their own `item` [B]."""
        return click_curve((omega * self.beta[item]).sum(-1) + self.mu_bandit[item])


def click_curve(x: Array) -> Array:
    """Rises from 0.45% to 2.93%."""
    sigmoid = jax.nn.sigmoid
    return sigmoid(5 * sigmoid(2 * sigmoid(0.3 * x) - 2) - 6)


def draw_world(settings: RecoGymSettings) -> World:
    """The world that RecoGym draws from the same seed, which takes NumPy's legacy generator."""
    random = np.random.RandomState(settings.random_seed)
    gamma = random.normal(size=(settings.num_products, settings.K))
    mu = random.normal(0, settings.sigma_mu_organic, size=settings.num_products)
    partner = flip_partners(gamma, settings.number_of_flips)
    beta = gamma[partner]
    if settings.normalize_beta:
        beta /= np.linalg.norm(beta, axis=1, keepdims=True)
    return World(*(jnp.asarray(table.astype(np.float32)) for table in (gamma, mu, beta, mu[partner])))


def flip_partners(gamma: np.ndarray, flips: int) -> np.ndarray:
    """[N] each item's partner: up to `flips` pairs, taken greedily by the size of their inner product.

    An item's product with itself counts as 0, so it may be its own partner. The heap holds each item's
    best offer, renewed only once it has gone stale, which avoids sorting all N² products.
    """
    partner = np.arange(len(gamma))
    taken = np.zeros(len(gamma), bool)
    offers = [(-np.inf, item, -1) for item in range(len(gamma))]
    while flips and offers:
        _, item, other = heapq.heappop(offers)
        if taken[item]:
            continue
        if other < 0 or taken[other]:
            products = np.where(taken, -np.inf, gamma @ gamma[item])
            products[item] = 0
            heapq.heappush(offers, (-products.max(), item, int(products.argmax())))
        else:
            partner[[item, other]] = other, item
            taken[[item, other]] = True
            flips -= 1
    return partner
