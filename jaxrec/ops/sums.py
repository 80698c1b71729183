"""Sums that stay exact over a long run.

A float32 holds 7 digits, so after a million terms each new one is rounded by several percent, and always the
same way if the terms are alike. Keeping what each addition rounds off (Kahan, 1965) gives about 14 digits.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array


class Sum(NamedTuple):
    """An array of running sums."""

    value: Array
    error: Array  # what `value` is too coarse to hold

    @classmethod
    def of(cls, start: Array) -> Self:
        return cls(start, jnp.zeros_like(start))

    def add(self, terms: Array) -> Sum:
        """Adds a term to every sum."""
        owed = (self.error + terms).astype(self.value.dtype)
        value = self.value + owed
        return Sum(value, owed - (value - self.value))

    def add_at(self, index: Any, terms: Array | float) -> Sum:
        """Adds `terms` to the sums at `index`, which may repeat. An index past the end adds nothing."""
        error = self.error.at[index].add(jnp.asarray(terms, self.error.dtype), mode="drop")
        touched = Sum.of(self.value[index]).add(error[index])
        return Sum(
            *(x.at[index].set(new, mode="drop") for x, new in zip((self.value, error), touched, strict=True))
        )
