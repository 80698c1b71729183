"""Writes the settings page from the settings themselves, so that it cannot go stale."""

import json
from typing import Any

import jaxrec.store.lookup  # noqa: F401  (registers RecoGym)
from jaxrec.agents import AGENTS
from jaxrec.core.settings import Settings
from jaxrec.data import DataSettings
from jaxrec.envs.protocol import ENVIRONMENTS
from jaxrec.envs.slate.env import SlateSettings
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.training.settings import RunSettings

INTRODUCTION = """# Settings

`jaxrec settings` prints this page. Set any key with `--set KEY=VALUE`, in a TOML file, or in Python's
`settings={...}`. Values are TOML or bare words. Flags override `--set`, which overrides the file.
A world's preset changes some of a learner's defaults, unless you set `presets=false`.
A default written with a decimal point is traced: a grid over it compiles once.
"""
HEADER = "| Key | Default | Meaning |\n| --- | --- | --- |\n"


def settings_page() -> str:
    sections: list[tuple[str, str, type[Settings]]] = [
        ("Runs", "run", RunSettings),
        ("The slate simulator", "env", SlateSettings),
        *((f"`--env {name}`", "env", kind.settings_type()) for name, kind in ENVIRONMENTS.items()),
        ("Reading a log (`fit`)", "data", DataSettings),
        ("The response model (`fit`)", "model", ModelSettings),
    ]
    tables = [
        f"## {title}\n\n{HEADER}"
        + "".join(
            f"| `{prefix}.{name}` | {_value(getattr(kind, name))} | {_meaning(kind, name)} |\n"
            for name in kind.kinds()
        )
        for title, prefix, kind in sections
    ]
    return "\n".join([INTRODUCTION, _learners(), *tables])


def _learners() -> str:
    rows = ""
    for name in dict.fromkeys(name for agent in AGENTS.values() for name in agent.kinds()):
        owners = [agent for agent in AGENTS.values() if name in agent.kinds()]
        by_default: dict[str, list[str]] = {}
        for agent in owners:
            by_default.setdefault(_value(getattr(agent, name)), []).append(agent.name)
        defaults = "; ".join(f"{value} ({', '.join(names)})" for value, names in by_default.items())
        rows += f"| `agent.{name}` | {defaults} | {_meaning(owners[0], name)} |\n"
    return f"## Learners\n\n`--agent` takes {', '.join(f'`{name}`' for name in AGENTS)}.\n\n{HEADER}{rows}"


def _value(value: Any) -> str:
    return f"`{json.dumps(value)}`"


def _meaning(kind: type[Settings], name: str) -> str:
    rule = kind.rule(name)
    return rule.help.rstrip(".") + "." + (f" One of: {', '.join(rule.choices)}." if rule.choices else "")
