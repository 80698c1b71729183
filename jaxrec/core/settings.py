"""Typed, checked settings that are also pytrees.

A `float` field is a leaf, so it is traced and can differ between the runs of one compiled program.
Every other field is static: changing it changes the program.
"""

import dataclasses
import functools
import inspect
import math
import numbers
import typing
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self, dataclass_transform

from jaxrec.core.errors import UserError, unknown
from jaxrec.core.trees import register

LARGEST_INT = 2**31 - 1  # counters and sizes are int32 on the device


@dataclasses.dataclass(frozen=True)
class Rule:
    """What a setting means and which values it takes. `low` and `high` are inclusive; `above` is not."""

    help: str = ""
    low: float = -math.inf
    high: float = math.inf
    above: float = -math.inf
    choices: Collection[str] = ()
    method: bool = False  # it chooses a method, so giving it to a learner that lacks it is an error
    label: bool = False  # results show it beside the learner's name


def setting[T](default: T, help: str, **limits: Any) -> T:
    """Declares a field of a `Settings` class, with its default and a sentence for `jaxrec settings`.

    `limits` may hold `low` and `high` (inclusive), `above` (exclusive), or the `choices` of a text.
    """
    return dataclasses.field(default=default, metadata={"rule": Rule(help, **limits)})


@dataclass_transform(frozen_default=True, kw_only_default=True)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Subclasses are frozen dataclasses. One that only changes a default inherits the field's rule."""

    structural: ClassVar[tuple[str, ...]] = ()  # floats that tables are built from, so runs cannot share them
    changeable: ClassVar[tuple[str, ...]] = ()  # a world's static rules, which `evaluate` may change

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        inherited = {field.name for field in dataclasses.fields(cls)}
        for name in (inherited & vars(cls).keys()) - inspect.get_annotations(cls).keys():
            raise UserError(f"{cls.__name__}.{name} needs a type annotation, or its new default is ignored.")
        for name in inspect.get_annotations(cls):
            if inspect.isfunction(getattr(super(cls, cls), name, None)):
                raise UserError(f"{cls.__name__}.{name} hides the method `{name}`. Rename the setting.")
        dataclasses.dataclass(frozen=True, kw_only=True)(cls)
        register(cls, [name for name, kind in cls.kinds().items() if kind is float])

    @classmethod
    @functools.cache
    def kinds(cls) -> dict[str, Any]:
        hints = typing.get_type_hints(cls)
        return {field.name: hints[field.name] for field in dataclasses.fields(cls)}

    @classmethod
    def rule(cls, name: str) -> Rule:
        for base in cls.__mro__[:-1]:
            field = getattr(base, "__dataclass_fields__", {}).get(name)
            if field and field.metadata:
                return field.metadata["rule"]
        return Rule()

    @classmethod
    def build(cls, values: Mapping[str, Any], section: str) -> Self:
        """Checks a user's values. `section` is the prefix that messages show, such as "agent"."""
        kinds = cls.kinds()
        for name in values.keys() - kinds.keys():
            raise unknown("setting", f"{section}.{name}", (f"{section}.{known}" for known in kinds))
        built = cls(**{k: _convert(f"{section}.{k}", v, kinds[k], cls.rule(k)) for k, v in values.items()})
        built.check()
        return built

    def check(self) -> None:
        """Override to raise `UserError` for values that are wrong only in combination."""

    def flat(self, section: str) -> dict[str, Any]:
        """Every value under its dotted key, such as "agent.sigma"."""
        return {f"{section}.{field.name}": getattr(self, field.name) for field in dataclasses.fields(self)}

    def signature(self) -> tuple[tuple[str, Any], ...]:
        """The values that must be equal for two runs to share a compiled program and its tables."""
        kinds = self.kinds().items()
        return tuple((k, getattr(self, k)) for k, kind in kinds if kind is not float or k in self.structural)

    def replace(self, **changes: Any) -> Self:
        """A copy with these values changed, unchecked."""
        return dataclasses.replace(self, **changes)


def _convert(key: str, value: Any, kind: Any, rule: Rule) -> Any:
    if typing.get_origin(kind) is tuple:
        parts = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(key, part, typing.get_args(kind)[0], rule) for part in parts)
    if isinstance(value, bool) and str(value).lower() in rule.choices:
        return str(value).lower()  # a switch with a third position, such as "auto"
    if kind in (bool, str):
        if not isinstance(value, kind):
            raise UserError(f"{key} must be {'true or false' if kind is bool else 'text'}, not {value!r}.")
        if rule.choices and value not in rule.choices:
            raise unknown(f"value of {key}", value, rule.choices)
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise UserError(f"{key} must be a finite number, not {value!r}.")
    number = kind(value)
    if kind is int and number != value:
        raise UserError(f"{key} must be a whole number, not {value!r}.")
    high = min(rule.high, LARGEST_INT) if kind is int else rule.high
    for broken, limit in [
        (number < rule.low, f"at least {rule.low}"),
        (number <= rule.above, f"above {rule.above}"),
        (number > high, f"at most {high}"),
    ]:
        if broken:
            raise UserError(f"{key} must be {limit}, not {value!r}.")
    return number


register(Settings, [])  # for a world without settings of its own
