"""Prints the API reference from the docstrings, as plain Markdown: python docs/write_api.py > docs/api.md"""

import re
from collections.abc import Iterator
from pathlib import Path

import griffe

# The public names of each module. None stands for its `__all__`.
MODULES = {
    "jaxrec": None,
    "jaxrec.agents": None,
    "jaxrec.envs": None,
    "jaxrec.networks": None,
    "jaxrec.replay": None,
    "jaxrec.losses": None,
    "jaxrec.checks": None,
    "jaxrec.training.loop": ["TrainState"],
    "jaxrec.training.logged": ["Logged"],
    "jaxrec.evaluation.sessions": ["play", "play_policy", "greedy", "figures", "Outcomes"],
    "jaxrec.evaluation.values": ["measure_values", "value_errors"],
    "jaxrec.evaluation.statistics": ["summarise", "compare", "select_best"],
    "jaxrec.data": ["load_dataset"],
    "jaxrec.gym": ["GymEnv"],
}
INTRODUCTION = """# API reference

This page is generated from the docstrings. Shapes are in brackets: B sessions, K items a slate, H items of
history, N items, F item features, U users, M quantiles and T steps. [Terms](terms.md) defines these words,
and [Settings](settings.md) lists the fields of the learners and worlds.
"""


def page() -> str:
    package = griffe.load("jaxrec", search_paths=[Path(__file__).parents[1]], resolve_aliases=True)
    parts = [INTRODUCTION]
    for path, names in MODULES.items():
        module = package.modules_collection[path]
        parts.append(f"## `{path}`\n\n{text(module).split('\n\n')[0]}\n")
        for name in names or [str(name) for name in module.exports if not str(name).startswith("_")]:
            item = module[name]
            parts += entry(item.final_target if item.is_alias else item)
    return "\n".join(parts)


def entry(item: griffe.Object) -> Iterator[str]:
    yield f"### `{item.name}`\n"
    if item.is_function:
        yield f"`{signature(item)}`\n"
    elif item.is_class and (bases := [str(base) for base in item.bases if "Agent" in str(base)]):
        yield f"Extends `{bases[0]}`.\n"
    if text(item):
        yield f"{text(item)}\n"
    members = item.members.values() if item.is_class else []
    rows = [f"| `{signature(x)}` | {cell(x)} |" for x in members if listed(x)]
    if rows:
        yield "\n".join(["| Member | Meaning |", "| --- | --- |", *rows, ""])


def listed(member: griffe.Object) -> bool:
    """Methods with a docstring of their own, and fields that are no settings."""
    if member.name.startswith("_") or member.is_alias:
        return False
    field = member.is_attribute and member.annotation is not None and "setting(" not in str(member.value)
    return bool(member.docstring) or (
        field and "instance-attribute" in member.labels and member.value is None
    )


def signature(item: griffe.Object) -> str:
    if not item.is_function:
        return item.name
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    parameters = [
        stars[p.kind] + p.name if p.kind in stars else p.name + (f"={p.default}" if p.default else "")
        for p in item.parameters
        if p.name not in ("self", "cls")
    ]
    return f"{item.name}({', '.join(parameters)})"


def text(item: griffe.Object) -> str:
    return item.docstring.value if item.docstring else ""


def cell(item: griffe.Object) -> str:
    return re.sub(r"\s+", " ", text(item)).replace("|", r"\|")


if __name__ == "__main__":
    print(page(), end="")
