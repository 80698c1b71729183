"""Plain messages for the usual mistakes in a subclass."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from jaxrec.core.errors import UserError


@contextmanager
def slips_explained() -> Iterator[None]:
    """Names the two usual slips in a subclass. Others keep their traceback, which the author needs."""
    try:
        yield
    except (NotImplementedError, jax.errors.TracerBoolConversionError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if not frame.filename.startswith(jax.__path__[0] + os.sep)][-1]
        if not isinstance(error, NotImplementedError):
            advice = "Arrays and float settings are traced, so use jnp.where on them and not `if`."
            raise UserError(f"{last.filename}, line {last.lineno}: {advice}") from error
        if error.args:
            raise
        raise UserError(f"Your class must define the method `{last.name}`.") from error
