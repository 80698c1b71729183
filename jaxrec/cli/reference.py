"""Writes the settings page from the settings themselves, so that it cannot go stale."""

import json
from collections.abc import Mapping
from typing import Any

import jaxrec.store.lookup  # noqa: F401  (registers the worlds)
from jaxrec.agents import AGENTS
from jaxrec.core.settings import Settings
from jaxrec.data import DataSettings
from jaxrec.envs.protocol import ENVIRONMENTS
from jaxrec.envs.sardine import Sardine
from jaxrec.envs.slate.env import SlateSettings
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.training.settings import RunSettings

INTRODUCTION = """# Settings

`jaxrec settings` prints this page. Set any key with `--set KEY=VALUE`, in a TOML file, or in Python's
`settings={...}`. Values are TOML or bare words. Flags override `--set`, which overrides the file.
A world's preset changes some of these defaults, unless you set `presets=false`.
A default written with a decimal point is traced: a grid over it compiles once.
"""
HEADER = "| Key | Default | Meaning |\n| --- | --- | --- |\n"


def settings_page() -> str:
    sardine = {
        name.removeprefix("sardine/"): kind.settings_type()
        for name, kind in ENVIRONMENTS.items()
        if issubclass(kind, Sardine)
    }
    worlds = [
        _table(f"`--env {name}`", "env", {name: kind.settings_type()})
        for name, kind in ENVIRONMENTS.items()
        if not issubclass(kind, Sardine)
    ]
    parts = [
        INTRODUCTION,
        _table(f"Learners\n\n`--agent` takes {', '.join(f'`{name}`' for name in AGENTS)}.", "agent", AGENTS),
        _table("Runs", "run", {"": RunSettings}),
        _table("The slate simulator", "env", {"": SlateSettings}),
        *worlds,
        _table("`--env sardine/NAME`", "env", sardine),
        _table("Reading a log (`fit`)", "data", {"": DataSettings}),
        _table("The response model (`fit`)", "model", {"": ModelSettings}),
    ]
    return "\n".join(parts)


def _table(title: str, prefix: str, kinds: Mapping[str, type[Settings]]) -> str:
    """A row for each key of any of `kinds`. A default that they do not all share names those that have it."""
    rows = ""
    by_meaning: dict[
        tuple[str, str], dict[str, type[Settings]]
    ] = {}  # two learners can use a key differently
    for name, kind in kinds.items():
        for key in kind.kinds():
            by_meaning.setdefault((key, _meaning(kind, key)), {})[name] = kind
    for (key, meaning), owners in by_meaning.items():
        by_default: dict[str, list[str]] = {}
        for name, kind in owners.items():
            by_default.setdefault(_value(getattr(kind, key)), []).append(name)
        defaults = "; ".join(
            value + f" ({', '.join(names)})" * (len(names) < len(kinds))
            for value, names in by_default.items()
        )
        rows += f"| `{prefix}.{key}` | {defaults} | {meaning} |\n"
    return f"## {title}\n\n{HEADER}{rows}"


def _value(value: Any) -> str:
    return f"`{json.dumps(value)}`"


def _meaning(kind: type[Settings], name: str) -> str:
    rule = kind.rule(name)
    return rule.help.rstrip(".") + "." + (f" One of: {', '.join(rule.choices)}." if rule.choices else "")
