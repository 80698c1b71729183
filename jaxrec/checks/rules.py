"""What both contracts are written with."""

from typing import Any

from jaxrec.core.errors import UserError
from jaxrec.core.trees import named_leaves
from jaxrec.envs.protocol import Environment

SESSIONS = 5


def layout(tree: Any) -> dict[str, tuple]:
    return {name: (leaf.shape, leaf.dtype) for name, leaf in named_leaves(tree).items()}


def require(holds: Any, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def require_world(env: Any) -> None:
    if not isinstance(env, Environment):
        raise UserError("A check needs a built world: pass jaxrec.environment(NAME_OR_CLASS).")
