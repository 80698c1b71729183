"""Fits the response model to a log by cross-entropy."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import Array

from jaxrec.data.dataset import Dataset
from jaxrec.envs.slate.histories import Histories
from jaxrec.envs.slate.response import ModelSettings, Response, Taste
from jaxrec.envs.slate.scoring import rate_baseline
from jaxrec.networks.layers import rows

STEPS = 128  # updates in a pass: the batch grows with the log, which spreads the cost of dense id tables
PATIENCE = 3  # passes without a better validation loss
BIAS_PRIOR = 2.5  # as strong as ten impressions, like the baseline's shrinkage
PREDICT_ROWS = 2048


class Log(struct.PyTreeNode):
    """A `Dataset` on the device, with the settings of the model to fit on it."""

    histories: Histories
    slate: Array  # [R, K]
    labels: Array  # [R, K, A]
    users: Array  # [U, Fu + 1]
    items: Array  # [N, Fi + 1]
    settings: ModelSettings

    @property
    def network(self) -> Taste:
        return Taste(self.settings.encoder, self.settings.width, self.labels.shape[-1])


class Fit(NamedTuple):
    params: dict
    average: dict  # of recent parameters: it scores better than any one of them
    optimiser: optax.OptState


def fit_response(
    data: Dataset, settings: ModelSettings, on_epoch: Callable[[str], None] = lambda _: None
) -> tuple[Response, np.ndarray, int]:
    """Returns the model, its logits [held-out rows, K, A], and the number of passes made.

    Each user's last training rows decide when to stop. The model is then fitted afresh for that many
    passes on all training rows, since the most recent ones say the most about what comes next.
    """
    users, items = (
        jnp.pad(x, ((0, 0), (0, 1)), constant_values=1) for x in (data.user_features, data.item_features)
    )
    log = Log(Histories.of(data), jnp.asarray(data.slate), jnp.asarray(data.labels), users, items, settings)
    training, checked = ~data.held_out, validation_rows(data)
    size = max(-(-int(training.sum()) // STEPS), 16)
    random = np.random.default_rng(settings.seed)

    def epoch(fit: Fit, chosen: np.ndarray) -> Fit:
        order = np.resize(random.permutation(np.flatnonzero(chosen)), (STEPS, size))
        return _epoch(fit, log, order, chosen.sum() * data.slate.shape[1])

    def start(chosen: np.ndarray) -> Fit:
        return _start(log, *rate_baseline(data, chosen).as_biases())

    fit, losses = start(training & ~checked), []
    while True:
        logits = _predict(fit.average, log, checked)
        losses.append(float(optax.sigmoid_binary_cross_entropy(logits, data.labels[checked]).mean()))
        passes, best = len(losses) - 1, int(np.argmin(losses))
        on_epoch(f"pass {passes}, validation loss {losses[-1]:.4f}")
        if passes - best >= PATIENCE or passes == settings.epochs:
            break
        fit = epoch(fit, training & ~checked)

    fit = start(training)
    for done in range(best):
        on_epoch(f"refitting on all training rows, pass {done + 1} of {best}")
        fit = jax.block_until_ready(epoch(fit, training))
    return jax.jit(_response)(fit.average, log), _predict(fit.average, log, data.held_out), best


def validation_rows(data: Dataset) -> np.ndarray:
    """[R] bool: the last tenth of each user's training rows."""
    training = ~data.held_out
    counts = np.bincount(data.user[training], minlength=len(data.user_ids))
    # Rounding at random gives users with few rows their fair share.
    wanted = np.floor(counts / 10 + np.random.default_rng(0).random(len(counts)))
    position = np.arange(len(data.user)) - np.searchsorted(data.user, data.user)
    chosen = training & (position >= (counts - wanted)[data.user])
    chosen[np.flatnonzero(training)[-1]] = True  # a tiny log still gets one
    return chosen


@jax.jit
def _start(log: Log, user_bias: Array, item_bias: Array) -> Fit:
    """Starts at the rate baseline, so that training only has to improve on it."""
    settings, keys = log.settings, jax.random.split(jax.random.key(log.settings.seed), 4)
    ids = {"item": 0.1 * jax.random.normal(keys[0], (len(log.items), settings.width))}
    bias = {"item": item_bias}
    if settings.user_id:
        ids["user"] = 0.01 * jax.random.normal(keys[1], (len(log.users), settings.width))
        bias["user"] = user_bias
    features = log.items.shape[1]
    embed = 0.1 * jax.random.normal(keys[2], (features, settings.width)) / features**0.5
    params = {"ids": ids, "bias": bias, "embed": embed, "taste": {}}
    tables = _response(params, log)
    example = log.histories.observe(jnp.zeros(1, int), settings.history)
    params["taste"] = log.network.init(keys[3], tables.profiles, tables.vectors, example)
    return Fit(params, params, optax.adam(settings.rate).init(params))


def _response(params: dict, log: Log) -> Response:
    ids, bias = params["ids"], params["bias"]
    return Response(
        network=log.network,
        weights=params["taste"],
        profiles=jnp.concatenate([log.users, ids["user"]], 1) if "user" in ids else log.users,
        vectors=ids["item"] + log.items @ params["embed"],
        user_bias=bias.get("user", jnp.zeros((len(log.users), log.labels.shape[-1]))),
        item_bias=bias["item"],
    )


@jax.jit
def _logits(params: dict, log: Log, row: Array) -> Array:
    observation = log.histories.observe(row, log.settings.history)
    return _response(params, log).slate_logits(observation, rows(log.slate, row))


@functools.partial(jax.jit, donate_argnums=0)
def _epoch(fit: Fit, log: Log, order: Array, impressions: Array) -> Fit:
    def loss(params: dict, row: Array) -> Array:
        errors = optax.sigmoid_binary_cross_entropy(_logits(params, log, row), rows(log.labels, row))
        prior = log.settings.shrink * optax.tree.norm(params["ids"], squared=True)
        prior += BIAS_PRIOR * sum(len(x) * x.var(0).sum() for x in params["bias"].values())
        return errors.sum(-1).mean() + prior / (2 * impressions)

    def step(fit: Fit, row: Array) -> tuple[Fit, None]:
        gradients = jax.grad(loss)(fit.params, row)
        updates, optimiser = optax.adam(log.settings.rate).update(gradients, fit.optimiser)
        params = optax.tree.add(fit.params, updates)
        average = optax.tree.add_scale(fit.average, 0.02, optax.tree.sub(params, fit.average))
        return Fit(params, average, optimiser), None

    return jax.lax.scan(step, fit, order)[0]


def _predict(params: dict, log: Log, chosen: np.ndarray) -> np.ndarray:
    wanted = np.flatnonzero(chosen)
    size = max(PREDICT_ROWS, len(chosen) // STEPS)
    blocks = np.resize(wanted, (-(-len(wanted) // size), size))
    return np.concatenate([_logits(params, log, block) for block in blocks])[: len(wanted)]
