"""What both contracts are written with."""

from typing import Any

from jaxrec.core.trees import named_leaves

SESSIONS = 5


def layout(tree: Any) -> dict[str, tuple]:
    return {name: (leaf.shape, leaf.dtype) for name, leaf in named_leaves(tree).items()}


def require(holds: Any, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)
