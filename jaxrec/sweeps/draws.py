"""The draws of a random search. They depend on nothing but the ranges, so a search can be repeated."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrec.core.errors import UserError


def draw_settings(ranges: Mapping[str, Any], samples: int, whole: set[str]) -> list[dict[str, Any]]:
    """Draws of the keys in `whole` are rounded. Without ranges there is one draw, of nothing."""
    random = np.random.default_rng(0)
    return [
        {key: _draw(random, key, spec, key in whole) for key, spec in ranges.items()}
        for _ in range(samples if ranges else 1)
    ]


def _draw(random: np.random.Generator, key: str, spec: Any, whole: bool) -> Any:
    if isinstance(spec, list | tuple) and spec:
        return spec[random.integers(len(spec))]
    try:
        *scale, first, last = str(spec).split(":")
        low, high = float(first), float(last)
    except ValueError:
        low = high = math.nan
    if not (0 < high - low < math.inf and (not scale or (scale == ["log"] and low > 0))):
        raise UserError(
            f"The range of {key} must be a finite LOW:HIGH or log:LOW:HIGH, or a list, not {spec!r}."
        )
    drawn = np.exp(random.uniform(np.log(low), np.log(high))) if scale else random.uniform(low, high)
    # Short numbers read well in tables, but a narrow range needs more digits to tell its draws apart.
    digits = 3 + max(math.floor(math.log10(max(abs(low), abs(high)) / (high - low))), 0)
    return round(drawn) if whole else min(max(float(f"{drawn:.{digits}g}"), low), high)
