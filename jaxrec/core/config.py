"""Settings as users write them: flags, KEY=VALUE, TOML files and nested dicts, all as flat dotted keys."""

import tomllib
import warnings
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxrec.core.errors import UserError

type Values = Mapping[str, Any] | None  # settings by dotted key

PRESETS = Path(__file__).parents[1] / "presets"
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
    """Flat settings, and what is swept. A later layer wins, whether it fixes a key or sweeps it."""
    values: dict[str, Any] = {}
    for layer in map(flatten, layers):
        keys = [_setting_of(key) for key in layer]
        for key in {key for key in keys if keys.count(key) > 1}:
            raise UserError(f"{key} is given twice. Give it one value, a grid or a random range.")
        values = {key: value for key, value in values.items() if _setting_of(key) not in keys} | layer
    for name in ("grid", "random"):
        if name in values:
            raise UserError(f"{name} must map settings to their values, not be {values[name]!r}.")
    samples = values.pop("samples", 10)
    if not isinstance(samples, int) or samples < 1:
        raise UserError(f"samples must be a whole number of at least 1, not {samples!r}.")
    fixed = {key: value for key, value in values.items() if not key.startswith(("grid.", "random."))}
    return fixed, Search(flatten(section(values, "grid")), flatten(section(values, "random")), samples)


def _setting_of(key: str) -> str:
    """The setting that a key fixes or sweeps."""
    name = key.removeprefix("grid.").removeprefix("random.")
    return ALIASES.get(name, name)


def hides(name: str, exists: bool, built_in: Collection[str]) -> bool:
    """Passes on `exists`: whether the user has a file or folder called `name`, which wins over a built-in."""
    if exists and name in built_in:
        warnings.warn(f"Using your own ./{name}, and not the built-in {name!r}.", stacklevel=2)
    return exists


def section(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The values under "name.", without that prefix."""
    return {
        key.removeprefix(f"{name}."): value for key, value in values.items() if key.startswith(f"{name}.")
    }


def read_config(path: str | Path | None) -> dict[str, Any]:
    """The settings in a TOML file, or in the preset of that name."""
    if path is None:
        return {}
    presets = {file.stem: file for file in PRESETS.glob("*.toml")}
    if isinstance(path, str) and not hides(path, Path(path).is_file(), presets):
        path = presets.get(path, path)
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the settings file {path}: {error}") from error


def read_preset(name: str) -> dict[str, Any]:
    """The flat settings in a file of `jaxrec/presets`, over those of any that it `extends`."""
    path = PRESETS / f"{name}.toml"
    own = flatten(read_config(path)) if path.is_file() else {}
    return read_preset(own.pop("extends")) | own if "extends" in own else own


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
