"""How jaxrec traces its programs: at full precision, and never from an outdated version of a user's code.

JAX reuses a trace for as long as the classes and shapes stay the same. In a notebook, a helper that a
learner calls can be edited while the learner's class stays as it was. So a trace that involves a user's code
belongs to an *edition*, which ends with each verb and each notebook cell.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
from jax.interpreters.partial_eval import dce_jaxpr
from jax.tree_util import PyTreeDef

from jaxrec.core.registry import Registry
from jaxrec.core.settings import Settings
from jaxrec.core.trees import Tree

EDITIONS_KEPT = 8
_verbs_called = 0


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """Multiplies matrices in float32, unless the user has set JAX's `default_matmul_precision`.

    By default a GPU keeps 10 bits of each factor and a TPU 7. That changes which items are the top K, and
    so what every policy, reference and simulator does.
    """
    with jax.default_matmul_precision(jax.config.jax_default_matmul_precision or "highest"):
        yield


def end_edition() -> None:
    """Makes later calls trace users' code afresh."""
    global _verbs_called
    _verbs_called += 1


def edition(tree: Any) -> Hashable:
    """What tells a trace over `tree` from earlier ones. It is constant if only jaxrec's own code runs."""
    if not (Registry.extended or _holds_users_class(jax.tree.structure(tree))):
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return _verbs_called, getattr(shell, "execution_count", None)


def jit[F: Callable](function: F, **options: Any) -> F:
    """`jax.jit` at full precision, with a cache for each edition."""

    @functools.lru_cache(EDITIONS_KEPT)
    def program(_: Hashable) -> Callable:
        return jax.jit(full_precision()(function), **options)  # a new function, which JAX has never seen

    @functools.wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return program(edition((arguments, named)))(*arguments, **named)

    return call  # type: ignore[return-value]


def inputs_read(function: Callable[[Any], Any], inputs: Any) -> Any:
    """A tree like `inputs`, true for each leaf that the result of `function(inputs)` depends on."""
    program = jax.make_jaxpr(lambda inputs: function(inputs))(inputs).jaxpr
    _, read = dce_jaxpr(program, [True] * len(program.outvars))
    return jax.tree.unflatten(jax.tree.structure(inputs), read)


@functools.lru_cache(256)
def _holds_users_class(structure: PyTreeDef) -> bool:
    kind = (structure.node_data() or [object])[0]
    if issubclass(kind, Settings | Tree) and not kind.__module__.startswith("jaxrec."):
        return True
    return any(map(_holds_users_class, structure.children()))
