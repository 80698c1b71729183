"""Settings as users write them: flags, KEY=VALUE, TOML files and nested dicts, all as flat dotted keys."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jaxrec.errors import UserError

ALIASES = {"env.name": "env", "agent.name": "agent", "td": "agent.td"} | {
    name: f"run.{name}" for name in ("seeds", "iterations", "sessions", "batch")
}


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in values.items():
        key = f"{prefix}{name}"
        flat |= flatten(value, f"{key}.") if isinstance(value, Mapping) else {ALIASES.get(key, key): value}
    return flat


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
        found[key.strip()] = value.strip()
    return found
