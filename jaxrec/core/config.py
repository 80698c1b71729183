"""Settings as users write them: flags, KEY=VALUE, TOML files and nested dicts, all as flat dotted keys."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxrec.core.errors import UserError

type Values = Mapping[str, Any] | None  # settings by dotted key

ALIASES = {"env.name": "env", "agent.name": "agent", "td": "agent.td"} | {
    name: f"run.{name}" for name in ("seeds", "iterations", "sessions", "batch")
}


class Search(NamedTuple):
    grid: dict[str, Any]
    random: dict[str, Any]
    samples: int  # draws from `random` for each point of `grid`


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        flat |= flatten(value, f"{key}.") if isinstance(value, Mapping) else {ALIASES.get(key, key): value}
    return flat


def merge(*layers: Mapping[str, Any]) -> tuple[dict[str, Any], Search]:
    """Flat settings, and what is swept. Later layers override earlier ones."""
    values: dict[str, Any] = {}
    for layer in layers:
        values |= flatten(layer)
    for name in ("grid", "random"):
        if name in values:
            raise UserError(f"{name} must map settings to their values, not be {values[name]!r}.")
    samples = values.pop("samples", 10)
    if not isinstance(samples, int) or samples < 1:
        raise UserError(f"samples must be a whole number of at least 1, not {samples!r}.")
    fixed = {key: value for key, value in values.items() if not key.startswith(("grid.", "random."))}
    return fixed, Search(flatten(section(values, "grid")), flatten(section(values, "random")), samples)


def section(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The values under "name.", without that prefix."""
    return {
        key.removeprefix(f"{name}."): value for key, value in values.items() if key.startswith(f"{name}.")
    }


def read_config(path: str | Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    preset = Path(__file__).parent / "presets" / f"{path}.toml"
    try:
        return tomllib.loads(
            (preset if str(path).isalpha() and preset.exists() else Path(path)).read_text("utf-8-sig")
        )
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the settings file {path}: {error}") from error


def parse_value(text: str) -> Any:
    """A TOML value, or else a bare word."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        pass
    try:
        return float(text)  # TOML has no ".5"
    except ValueError:
        return text


def parse_values(text: str) -> list[Any]:
    """Values separated by commas, which may themselves be TOML lists."""
    listed = parse_value(f"[{text}]")
    return listed if isinstance(listed, list) else [parse_value(part.strip()) for part in text.split(",")]


def split_pairs(pairs: Iterable[str], flag: str) -> dict[str, str]:
    found = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key.strip() and equals):
            raise UserError(f"{flag} takes KEY=VALUE, not {pair!r}.")
        if key.strip() in found and flag != "--set":
            raise UserError(f"{flag} names {key.strip()} twice.")
        found[key.strip()] = value.strip()
    return found
