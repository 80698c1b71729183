"""Estimates of a policy's click rate from another policy's log.

Each estimates the click rate on the logged states; it does not follow the policy into states of its own.
A user's impressions are correlated, so the intervals treat users as the independent unit.
Every array has one entry an impression.
"""

import warnings
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from jaxrec.core.errors import UserError

FEW_CLICKS = 10  # below this, a sum of weighted clicks is too skewed for a symmetric interval


class BanditLog(Protocol):
    """What the estimates read of a log, such as `jaxrec.envs.recogym.Impressions`."""

    @property
    def user(self) -> np.ndarray: ...
    @property
    def click(self) -> np.ndarray: ...
    @property
    def propensity(self) -> np.ndarray: ...


class Estimate(NamedTuple):
    value: float
    error: float  # one standard error
    low: float  # of the 95% interval
    high: float
    effective_size: float  # the number of unweighted impressions that would say as much (Kish)


def ips(log: BanditLog, target: ArrayLike) -> Estimate:
    """Inverse propensity scoring (Eq. 13). `target` is the policy's probability of each logged action."""
    weights = _weights(log, target)
    return ratio_by_user(log.user, weights * log.click)._replace(effective_size=_effective_size(weights))


def self_normalised(log: BanditLog, target: ArrayLike) -> Estimate:
    """IPS over the mean weight: slightly biased, but always a valid rate."""
    weights = _weights(log, target)
    return ratio_by_user(log.user, weights * log.click, weights)


def doubly_robust(log: BanditLog, target: ArrayLike, predicted: ArrayLike, expected: ArrayLike) -> Estimate:
    """A click model's estimate, corrected by IPS of its residuals. Fit the model on other users.

    `predicted` is the model's click probability for the logged action, and `expected` its mean under the
    policy in the same state.
    """
    weights = _weights(log, target)
    residuals = log.click - _probabilities("predicted click rates", predicted, log)
    terms = _probabilities("expected click rates", expected, log) + weights * residuals
    return ratio_by_user(log.user, terms)._replace(effective_size=_effective_size(weights))


def ratio_by_user(user: ArrayLike, values: ArrayLike, weights: ArrayLike | None = None) -> Estimate:
    """sum(values) / sum(weights), or the mean of `values`, with a delta-method interval over users."""
    users, index = np.unique(np.asarray(user), return_inverse=True)
    if len(users) < 2:
        raise UserError(f"An interval needs at least two users, but the log has {len(users)}.")
    weights = np.ones(len(index)) if weights is None else np.asarray(weights, np.float64)
    if not weights.any():
        raise UserError("A weighted mean needs a weight that is not zero.")
    above, below = np.bincount(index, np.asarray(values, np.float64)), np.bincount(index, weights)
    value = float(above.sum() / below.sum())
    error = float(stats.sem(above - value * below) / below.mean())
    reach = float(stats.t.ppf(0.975, len(users) - 1)) * error
    return Estimate(value, error, value - reach, value + reach, _effective_size(weights))


def _weights(log: BanditLog, target: ArrayLike) -> np.ndarray:
    propensity = np.asarray(log.propensity, np.float64)
    if invalid := np.count_nonzero(~((propensity > 0) & (propensity <= 1))):
        raise UserError(
            f"{invalid:,} of {len(propensity):,} impressions have no valid propensity: an off-policy "
            "estimate needs the logging policy's probability of each action, above 0 and at most 1."
        )
    weights = _probabilities("policy's probabilities", target, log) / propensity
    if not weights.any():
        raise UserError("The policy takes none of the logged actions, so the log says nothing about it.")
    if (clicks := _effective_size(weights * log.click)) < FEW_CLICKS:
        warnings.warn(f"The estimate rests on {clicks:.0f} clicks; its interval is unreliable.", stacklevel=3)
    return weights


def _probabilities(name: str, values: ArrayLike, log: BanditLog) -> np.ndarray:
    values = np.asarray(values, np.float64)
    if values.shape not in ((), log.click.shape):
        raise UserError(f"The {name} have shape {values.shape}, but there are {len(log.click)} impressions.")
    if not ((values >= 0) & (values <= 1)).all():
        raise UserError(f"The {name} must lie between 0 and 1.")
    return values


def _effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0
