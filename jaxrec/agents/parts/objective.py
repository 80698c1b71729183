"""Checks of a learner's losses, for the slips that would train the wrong thing without an error."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxrec.core.errors import UserError


def checked_losses(losses: dict[str, Array]) -> dict[str, Array]:
    """`losses`, if they are scalars, and all that have a gradient are clearly meant to be minimised."""
    # Beside entries that are called losses, one that is not is usually a figure that was only to be logged.
    named = any(name.startswith("loss") for name in losses)
    for name, value in losses.items():
        if jnp.ndim(value):
            raise UserError(f"{name} must be a scalar, not of shape {jnp.shape(value)}. Take its mean.")
        if named and not name.startswith("loss") and _has_gradient(value):
            raise UserError(
                f"{name} has a gradient, so it would be minimised with the losses beside it. To only log it, "
                f"wrap it in jax.lax.stop_gradient. If it is a loss too, call it loss_{name}."
            )
    return dict(losses)


def _has_gradient(value: Array) -> bool:
    """Whether `value` depends on what `jax.grad` is now differentiating."""
    tangents = []
    probe = jax.custom_jvp(lambda x: x)

    def note(primals: tuple, given: tuple) -> tuple:
        tangents.append(given[0])
        return primals[0], given[0]

    probe.defjvp(note, symbolic_zeros=True)
    probe(value)
    return any(not isinstance(tangent, SymbolicZero) for tangent in tangents)
