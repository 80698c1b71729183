"""What jaxrec changes in the process while one of its verbs runs. Importing jaxrec changes nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

lazy import jax

from jaxrec.runtime import compile_cache
from jaxrec.runtime.signals import cleanup_on_sigterm
lazy from jaxrec.core import tracing
lazy from jaxrec.runtime import devices


@contextmanager
def verb() -> Iterator[None]:
    """Use as `with verb():` or `@verb()`. It nests, and it does not start JAX.

    All is undone on leaving but the number of CPU devices, which JAX fixes once it starts.
    """
    devices.prepare()
    tracing.end_edition()
    # In 32 bits whatever the user's own programs use, so that a run's results and files do not depend on it.
    with cleanup_on_sigterm(), compile_cache.enabled(), jax.enable_x64(False), tracing.full_precision():
        yield
