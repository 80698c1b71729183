"""The draws of a random search. They depend on nothing but the ranges, so a search can be repeated."""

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
        *scale, low, high = str(spec).split(":")
        ends = np.array([float(low), float(high)])
        if ends[0] < ends[1] and (not scale or (scale == ["log"] and ends[0] > 0)):
            drawn = np.exp(random.uniform(*np.log(ends))) if scale else random.uniform(*ends)
            return round(drawn) if whole else float(f"{drawn:.3g}")
    except ValueError:
        pass
    raise UserError(f"The range of {key} must be LOW:HIGH, log:LOW:HIGH or a list of choices, not {spec!r}.")
