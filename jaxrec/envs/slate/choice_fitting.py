"""Fits the choice model by a sampled softmax, so that a step never scores the whole catalogue.

Shapes: B rows of the log, N items, S sampled items.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.special import logsumexp
lazy from scipy.optimize import brentq, minimize

from jaxrec.core import tracing
from jaxrec.core.errors import UserError
from jaxrec.core.trees import Tree, static
from jaxrec.data.events import VALIDATION_ONE_IN, Events
from jaxrec.envs.slate.choice import Choice, Intent
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.envs.slate.vectors import item_vectors
from jaxrec.ops.arrays import latest, rows

SAMPLED = 768  # items that stand for the catalogue in a step
AHEAD = 8  # a history predicts this many of the next rows, since logs often lose the order within a visit
MET = 100  # of a user's earlier rows, the latest so many are not on offer again
STEPS = 100  # updates between two looks at the validation rows
PATIENCE, PROGRESS = 3, 0.003  # it stops after so many looks that lower the loss by less than this
CHECKED = 16_384  # validation rows that are scored, at most
DROPPED = 0.2  # of a history while training
WEIGHT_DECAY = 0.1
FEW_ROWS = 3
NEVER = -1e9


class Rows(Tree):
    """`Events` on the device, with each item's chance of being sampled."""

    item: Array  # [L]
    user: Array  # [L]
    clicked: Array  # [C] the items of the rows that are clicks
    clicks_before: Array  # [L + 1]
    start: Array  # [U]
    sampled: Array  # [N] adds up to S, and is at most 1
    settings: ModelSettings
    repeats: bool = static()  # whether people choose an item again

    @classmethod
    def of(cls, events: Events, sampled: np.ndarray, settings: ModelSettings, repeats: bool) -> Self:
        clicked, before = events.item[events.click], events.clicks_before()
        fields: Any = events.item, events.users(), clicked, before, events.start, sampled, settings, repeats
        return jax.device_put(cls(*fields))

    def history(self, row: Array) -> Array:
        """[B, H] the same user's clicks before each `row` [B]."""
        bounds = jnp.stack([rows(self.start, rows(self.user, row)), row])
        start, end = rows(self.clicks_before, bounds)
        return latest(self.clicked, start, end, self.settings.history)


class Fit(NamedTuple):
    choice: Choice
    average: Choice  # of recent weights: it scores better than any one of them
    optimiser: optax.OptState


def fit_choice(
    events: Events,
    metadata: np.ndarray,
    settings: ModelSettings,
    with_liking: bool,
    repeats: bool,
    on_epoch: Callable[[str], None],
) -> tuple[Choice, Choice]:
    """The model of all training rows, and the one that has not yet seen the validation rows among them.

    `metadata` is [N, any].
    """
    vectors: Any = item_vectors(events._replace(held_out=events.validation), metadata)
    early = events.between(events.start, events.validation)
    late = events.between(events.validation, events.held_out)
    counts, more = (np.bincount(events.item[part], minlength=len(vectors)) for part in (early, late))
    shares = (counts + 1) / (counts + 1).sum()
    log = Rows.of(events, inclusion(shares**0.75, SAMPLED), settings, repeats)
    size = int(np.clip(len(early) // 2048, 64, 2048))
    random = np.random.default_rng(settings.seed)
    checked = random.choice(late, (max(min(len(late), CHECKED) // size, 1), size))

    def trained(fit: Fit, ends: np.ndarray, *pools: np.ndarray) -> Fit:
        order = np.hstack([random.choice(pool, (STEPS, size // len(pools))) for pool in pools])
        return _train(fit, log, np.resize(order, (STEPS, size)), ends, random.integers(2**31))

    fit = best = _start(vectors, np.log(shares).astype(np.float32), settings, with_liking)
    losses: list[float] = []
    while True:
        loss = float(_check(fit.average, log, checked, events.held_out))
        if not np.isfinite(loss):
            raise UserError("The choice model diverged, and nothing was saved. Lower model.choice_rate.")
        if loss < min(losses, default=np.inf):
            best = fit
        losses.append(loss)
        on_epoch(f"choice: round {len(losses) - 1}, validation loss {loss:.4f}")
        stalled = min(losses[-PATIENCE:]) > min(losses[:-PATIENCE], default=np.inf) - PROGRESS
        if stalled or len(losses) > settings.epochs:
            break
        fit = trained(fit, events.validation, early)

    # The validation rows, a tenth of all, catch up with the rest: they fill half of each batch for a while.
    fit = best
    for _ in range(math.ceil(np.argmin(losses) * 2 / VALIDATION_ONE_IN)):
        on_epoch("choice: adding the validation rows")
        fit = trained(fit, events.held_out, early, late)
    calibration = _calibration(best.average, log, checked, counts)
    whole = fit.average.replace(**calibration, floor=_floors(counts + more))
    return whole, best.average.replace(**calibration, floor=_floors(counts))


def inclusion(weights: np.ndarray, count: int) -> np.ndarray:
    """[N] chances that add up to `count` and follow `weights`, except that none is above 1."""
    if count >= len(weights):
        return np.ones(len(weights), np.float32)
    factor = brentq(lambda x: np.minimum(x * weights, 1).sum() - count, 0, 1 / weights.min())
    return np.minimum(factor * weights, 1).astype(np.float32)


def sample(key: Array, chances: Array) -> Array:
    """[S] distinct items, each with its chance: evenly spaced points on the chances laid end to end."""
    points = jax.random.uniform(key, dtype=jnp.float32) + jnp.arange(min(SAMPLED, len(chances)))
    return jnp.searchsorted(jnp.cumsum(chances), points, side="right").clip(max=len(chances) - 1)


def _optimiser(settings: ModelSettings) -> optax.GradientTransformation:
    def matrices(choice: Choice) -> Choice:
        return jax.tree.map(lambda x: x.ndim > 1, choice)

    return optax.adamw(settings.choice_rate, weight_decay=WEIGHT_DECAY, mask=matrices)


@functools.partial(tracing.jit, static_argnames="with_liking")
def _start(vectors: Array, log_shares: Any, settings: ModelSettings, with_liking: bool) -> Fit:
    """Starts near each item's share of the rows, with items that go together close to each other."""
    example = vectors[None, :1], jnp.ones((1, 1), bool)
    weights = Intent().init(jax.random.key(settings.seed), *example)["params"]
    choice = Choice(weights, 0.1 * vectors, 0.03 * vectors, log_shares, with_liking)
    return Fit(choice, choice, _optimiser(settings).init(choice))


def _losses(choice: Choice, log: Rows, row: Array, ends: Array, key: Array, dropped: float) -> tuple:
    """The cross-entropy of the items from `row` [B] on, and the error of the estimated normaliser.

    User u's rows from `ends[u]` on are not looked at.
    """
    drop_key, sample_key = jax.random.split(key)
    user, met = rows(log.user, row), 0 if log.repeats else MET
    first, history = rows(log.start, user), log.history(row)
    vector, normaliser = choice.intent(history, jax.random.bernoulli(drop_key, 1 - dropped, history.shape))

    around = row[:, None] + jnp.arange(-met, AHEAD)
    items, own = rows(log.item, around), (around >= first[:, None]) & (around < rows(ends, user)[:, None])
    chosen, counted = choice.scores(vector, items[:, met:]), own[:, met:]

    # Each sampled item stands for 1 / chance items. Those of the user's own rows are no rivals.
    others = sample(sample_key, log.sampled)
    rivals = vector @ rows(choice.scored, others).T + rows(choice.bias - jnp.log(log.sampled), others)
    column = jnp.full(len(choice.bias), len(others)).at[others].set(jnp.arange(len(others)))
    places = jnp.arange(len(row))[:, None], jnp.where(own, rows(column, items), len(others))
    rivals = jnp.where(jnp.zeros(rivals.shape, bool).at[places].set(True, mode="drop"), NEVER, rivals)
    total = jnp.logaddexp(jax.nn.logsumexp(rivals, 1), jax.nn.logsumexp(jnp.where(counted, chosen, NEVER), 1))

    error = optax.huber_loss(normaliser, jax.lax.stop_gradient(total)).mean()
    return (total[:, None] - chosen).mean(where=counted), error


@tracing.jit
def _train(fit: Fit, log: Rows, order: Any, ends: Any, seed: Any) -> Fit:
    def step(fit: Fit, given: tuple[Array, Array]) -> tuple[Fit, None]:
        gradients = jax.grad(lambda x: sum(_losses(x, log, given[0], ends, given[1], DROPPED)))(fit.choice)
        updates, optimiser = _optimiser(log.settings).update(gradients, fit.optimiser, fit.choice)
        choice = optax.tree.add(fit.choice, updates)
        # The average spans about the last fifth of the steps, so that a short fit is not held back.
        share = 5 / (5 + optax.tree.get(optimiser, "count").astype(jnp.float32))
        average = optax.tree.add_scale(fit.average, share, optax.tree.sub(choice, fit.average))
        return Fit(choice, average, optimiser), None

    return jax.lax.scan(step, fit, (order, jax.random.split(jax.random.key(seed), len(order))))[0]


@tracing.jit
def _check(choice: Choice, log: Rows, order: Any, ends: Any) -> Array:
    """The cross-entropy on the rows in `order`."""
    given = order, jax.random.split(jax.random.key(0), len(order))
    return jax.lax.map(lambda x: _losses(choice, log, x[0], ends, x[1], 0.0)[0], given).mean()


def _calibration(choice: Choice, log: Rows, order: np.ndarray, counts: np.ndarray) -> dict[str, Array]:
    """The fields of `Choice` that make it tell the items of the unseen rows `order` from random ones."""
    chances, items, offered = (np.asarray(x).reshape(-1, 2) for x in _beside_random(choice, log, order))
    # In a tiny catalogue a history can hold every item. Then no pair is left out.
    kept = offered.all(1) if offered.all(1).any() else slice(None)
    uniform = -np.log(len(counts))
    pairs, floors = chances[kept].astype(float) - uniform, _floors(counts)[items[kept]] - uniform

    def log_odds(slope: float, shift: float) -> np.ndarray:
        """Of each item of `pairs` being the chosen one."""
        return np.logaddexp(slope * pairs + shift, floors)

    best = minimize(
        lambda x: np.logaddexp(0, log_odds(*x) * [-1, 1]).mean(), [1, 0], bounds=[(0.25, 2), (-5, 5)]
    )
    slope, shift = best.x
    typical = logsumexp(log_odds(slope, shift)[:, 0], b=1 / len(pairs)) + uniform
    found = {"slope": slope, "shift": shift + (1 - slope) * uniform, "typical": typical}
    return {name: jnp.float32(value) for name, value in found.items()}


def _floors(counts: np.ndarray) -> np.ndarray:
    """[N] the log chance that an item keeps whatever its score, given its `counts` [N] of training rows.

    Training takes an item without rows for one that nobody wants, but it may just be new. So it keeps an
    average item's chance, and one with FEW_ROWS keeps a quarter of that.
    """
    return np.log((FEW_ROWS / (FEW_ROWS + counts)) ** 2 / len(counts)).astype(np.float32)


@tracing.jit
def _beside_random(choice: Choice, log: Rows, order: Any) -> tuple[Array, Array, Array]:
    """[..., 2] for each row's item and a random one: the log chance, the item, and whether it was on offer.

    As in training, the item is any of the next AHEAD after the history.
    """
    other_key, lag_key = jax.random.split(jax.random.key(0))
    others = jax.random.randint(other_key, order.shape, 0, len(choice.bias))
    earlier = order - jax.random.randint(lag_key, order.shape, 0, AHEAD)
    asked_at = jnp.maximum(earlier, rows(log.start, rows(log.user, order)))

    def block(given: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        history, pair = log.history(given[0]), given[1]
        offered = log.repeats | (pair[..., None] != history[:, None]).all(-1)
        return choice.log_softmax(history, pair), pair, offered

    return jax.lax.map(block, (asked_at, jnp.stack([rows(log.item, order), others], -1)))
