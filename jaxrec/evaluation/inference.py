"""Confidence intervals and tests on arrays of per-seed scores."""

import functools
from typing import NamedTuple, Self

import numpy as np
from scipy import special  # imports several times faster than scipy.stats, and every run draws a curve

type Bounds = tuple[float, float]

UNBOUNDED: Bounds = (-np.inf, np.inf)
QUANTILE = 0.975  # of a two-sided 95% interval
RESAMPLES = 4000


def interval(scores: np.ndarray, bounds: Bounds = UNBOUNDED) -> tuple[np.ndarray, np.ndarray]:
    """A 95% bootstrap interval of the mean over the first axis, the seeds. One seed gives NaN.

    A plain percentile interval of 3 seeds holds the true mean only about 3 times in 4, so it is widened by
    the factor that turns a normal interval into Student's. The factor tends to 1 as seeds are added.
    The interval is then cut at `bounds`. That costs no coverage, because the true mean lies within them.
    """
    n, mean = len(scores), scores.mean(axis=0)
    if n < 2:
        return mean * np.nan, mean * np.nan
    below, above = np.quantile(_resampling_weights(n) @ (scores - mean), [1 - QUANTILE, QUANTILE], axis=0)
    widen = special.stdtrit(n - 1, QUANTILE) / special.ndtri(QUANTILE) * np.sqrt(n / (n - 1))
    return np.clip(mean + widen * below, *bounds), np.clip(mean + widen * above, *bounds)


class PairedTests(NamedTuple):
    """Two-sided paired t-tests. Each field has an entry for each test."""

    pairs: np.ndarray  # how many seeds both sides have a score for
    mean: np.ndarray
    error: np.ndarray  # the standard error of `mean`; NaN below 2 pairs

    @classmethod
    def of(cls, differences: np.ndarray) -> Self:
        """`differences` is [tests, seeds], with NaN where either side has no score."""
        pairs = np.count_nonzero(~np.isnan(differences), axis=1)
        with np.errstate(invalid="ignore"):
            mean = np.nansum(differences, axis=1) / pairs
            variance = np.nansum((differences - mean[:, None]) ** 2, axis=1) / (pairs - 1)
            return cls(pairs, mean, np.sqrt(variance / pairs))

    def p_values(self) -> np.ndarray:
        with np.errstate(invalid="ignore", divide="ignore"):
            t = np.where(self.mean == 0, 0, self.mean / self.error)  # identical sides would give 0 / 0
        return 2 * special.stdtr(self._degrees_of_freedom(), -np.abs(t))

    def interval(self, bounds: Bounds = UNBOUNDED) -> tuple[np.ndarray, np.ndarray]:
        """The 95% interval of the difference between two figures that each lie within `bounds`."""
        degrees, which = np.unique(self._degrees_of_freedom(), return_inverse=True)
        margin = special.stdtrit(degrees, QUANTILE)[which] * self.error  # stdtrit is slow: once per value
        widest = bounds[1] - bounds[0]
        return np.maximum(self.mean - margin, -widest), np.minimum(self.mean + margin, widest)

    def _degrees_of_freedom(self) -> np.ndarray:
        return np.where(self.pairs > 1, self.pairs - 1, np.nan)


def holm(p: np.ndarray, untested: int = 0) -> np.ndarray:
    """Holm's step-down correction, which bounds the chance of any false finding. NaN is not a test.

    `untested` further hypotheses count as if their p-value were 1, which can only raise the result.
    """
    tests = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    remaining = np.arange(len(tests), 0, -1) + untested
    corrected = np.full(len(p), np.nan)
    corrected[tests] = np.maximum.accumulate(p[tests] * remaining).clip(max=1)
    return corrected


@functools.lru_cache(maxsize=8)
def _resampling_weights(n: int) -> np.ndarray:
    """Seeded by nothing but `n`, so a setting's interval does not depend on its neighbours in the table."""
    return np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), size=RESAMPLES) / n
