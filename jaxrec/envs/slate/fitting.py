"""Fits the response model to a log by cross-entropy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxrec.core import tracing
from jaxrec.core.errors import UserError
from jaxrec.core.tracing import full_precision
from jaxrec.core.trees import Tree
from jaxrec.data.dataset import Dataset
from jaxrec.envs.slate.histories import Histories
from jaxrec.envs.slate.response import ModelSettings, Response, Taste
from jaxrec.envs.slate.scoring import rate_baseline
from jaxrec.ops.arrays import rows
from jaxrec.runtime.memory import accelerator_bytes, host_bytes, require_memory

STEPS = 128  # updates in a pass: the batch grows with the log, which spreads the cost of dense id tables
PATIENCE = 3  # passes without a better validation loss
BIAS_PRIOR = 2.5  # as strong as ten impressions, like the baseline's shrinkage
DIVERGED = 1.5  # times the starting loss, on rows that are being trained on


class FitData(Tree):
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
    """Returns the model, its logits [`scored_rows`, K, A], and the number of passes made.

    Each user's last training rows decide when to stop. The model is then fitted afresh for that many
    passes on all training rows, since the most recent ones say the most about what comes next.
    """
    users, items = (
        jnp.pad(x, ((0, 0), (0, 1)), constant_values=1) for x in (data.user_features, data.item_features)
    )
    log = FitData(
        Histories.of(data), jnp.asarray(data.slate), jnp.asarray(data.labels), users, items, settings
    )
    training, checked = ~data.held_out, validation_rows(data)
    size = max(-(-int(training.sum()) // STEPS), 16)
    random = np.random.default_rng(settings.seed)

    def start(chosen: np.ndarray) -> Fit:
        return _start(log, *rate_baseline(data, chosen).as_biases())

    def loss(fit: Fit, numbers: np.ndarray) -> float:
        logits = _predict(fit.average, log, numbers, size)
        return float(optax.sigmoid_binary_cross_entropy(logits, data.labels[numbers]).mean())

    fit = start(training & ~checked)
    one_pass = _compiled_pass(fit, log, size)
    # Overfitting raises the validation loss too, so only training rows can show that the fit has diverged.
    probe = np.flatnonzero(training & ~checked)[:: STEPS // 4]
    worst = DIVERGED * loss(fit, probe) + 0.05

    def epoch(fit: Fit, chosen: np.ndarray) -> Fit:
        order = np.resize(random.permutation(np.flatnonzero(chosen)), (STEPS, size)).astype(np.int32)
        fit = one_pass(fit, log, order, np.float32(chosen.sum() * data.slate.shape[1]))
        if not loss(fit, probe) <= worst:
            raise UserError(
                f"The fit diverged, and nothing was saved. Lower model.rate from {settings.rate:g}."
            )
        return fit

    losses = []
    while True:
        losses.append(loss(fit, np.flatnonzero(checked)))
        passes, best = len(losses) - 1, int(np.argmin(losses))
        if passes == best and not data.held_out.any():
            logits = _predict(fit.average, log, np.flatnonzero(checked), size)
        on_epoch(f"pass {passes}, validation loss {losses[-1]:.4f}")
        if passes - best >= PATIENCE or passes == settings.epochs:
            break
        fit = epoch(fit, training & ~checked)

    fit = start(training)
    for done in range(best):
        on_epoch(f"refitting on all training rows, pass {done + 1} of {best}")
        fit = epoch(fit, training)
    if data.held_out.any():
        logits = _predict(fit.average, log, np.flatnonzero(data.held_out), size)
    return tracing.jit(_response)(fit.average, log), logits, best


def _compiled_pass(fit: Fit, log: FitData, size: int) -> Callable:
    """`_epoch` for batches of `size` rows, if the compiler's account of its memory says that it fits."""
    program = jax.jit(lambda *given: _epoch(*given), donate_argnums=0)
    compiled = program.lower(fit, log, np.zeros((STEPS, size), np.int32), np.float32(0)).compile()
    usage: Any = compiled.memory_analysis()
    advice = "Lower model.history or model.width, or set model.encoder=attention."
    require_memory(usage.temp_size_in_bytes, accelerator_bytes() or host_bytes(), "This fit", advice)
    return compiled


def scored_rows(data: Dataset) -> np.ndarray:
    """[R] bool: the held-out rows. If there are none, the validation rows, scored before they are fitted."""
    return data.held_out if data.held_out.any() else validation_rows(data)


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


@tracing.jit
def _start(log: FitData, user_bias: ArrayLike, item_bias: ArrayLike) -> Fit:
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


def _response(params: dict, log: FitData) -> Response:
    ids, bias = params["ids"], params["bias"]
    return Response(
        network=log.network,
        weights=params["taste"],
        profiles=jnp.concatenate([log.users, ids["user"]], 1) if "user" in ids else log.users,
        vectors=ids["item"] + log.items @ params["embed"],
        user_bias=bias.get("user", jnp.zeros((len(log.users), log.labels.shape[-1]))),
        item_bias=bias["item"],
    )


@tracing.jit
def _logits(params: dict, log: FitData, row: Array) -> Array:
    observation = log.histories.observe(row, log.settings.history)
    return _response(params, log).slate_logits(observation, rows(log.slate, row))


@full_precision()
def _epoch(fit: Fit, log: FitData, order: Array, impressions: Array) -> Fit:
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


def _predict(params: dict, log: FitData, numbers: np.ndarray, size: int) -> np.ndarray:
    """The logits of the rows `numbers`, in batches of the size that training has room for."""
    blocks = np.resize(numbers, (-(-len(numbers) // size), size)).astype(np.int32)
    return np.concatenate([_logits(params, log, block) for block in blocks])[: len(numbers)]
