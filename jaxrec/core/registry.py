"""Parts that a setting chooses by name."""

from collections.abc import Callable
from typing import ClassVar


class Registry[Part](dict[str, type[Part]]):
    """Classes by name. Give it to `setting` as the `choices`, and names added later count too."""

    extended: ClassVar[bool] = False  # whether any registry holds a class from outside jaxrec

    def register(self, name: str) -> Callable[[type[Part]], type[Part]]:
        """A class decorator. It replaces an earlier class of that name, so a notebook cell can be rerun."""

        def add(kind: type[Part]) -> type[Part]:
            self[name] = kind
            Registry.extended |= not kind.__module__.startswith("jaxrec.")
            return kind

        return add
