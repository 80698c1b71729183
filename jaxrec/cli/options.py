"""Flags that several commands share."""

import importlib.util
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jaxrec.core.config import parse_value, split_pairs
from jaxrec.core.errors import UserError
from jaxrec.core.files import user_path
lazy from jaxrec.runtime import devices


def load_plugins(files: list[Path] | None) -> None:
    for file in map(user_path, files or []):
        devices.prepare()  # a plugin may start JAX
        if not file.is_file():
            raise UserError(f"There is no plugin file {file}.")
        sys.path.append(str(file.resolve().parent))  # so that it can import the files beside it
        # Annotations are resolved later, through the module's entry.
        spec = importlib.util.spec_from_file_location(f"jaxrec_plugin_{file.stem}", file)
        if spec is None or spec.loader is None:
            raise UserError(f"The plugin {file} must be a .py file.")
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


def values(pairs: list[str] | None) -> dict[str, Any]:
    return {key: parse_value(text) for key, text in split_pairs(pairs or [], "--set").items()}


def out(help: str) -> Any:
    """The option that names what a command writes."""
    return Option(parser=user_path, metavar="PATH", help=help)


RunPath = Annotated[str, Argument(metavar="RUN", help="A run folder.")]
Env = Annotated[str | None, Option(help="demo, recogym, or a simulator's folder.")]
AgentName = Annotated[str | None, Option(help="The learner (default hac); `jaxrec settings` lists them.")]
Td = Annotated[str | None, Option(help="decomposed (default) or standard.")]
Seeds = Annotated[int | None, Option(help="Run seeds 0 to N-1 (default 4).")]
Iterations = Annotated[int | None, Option(help="Iterations in all (default 30,000).")]
Sessions = Annotated[int | None, Option(help="Sessions that step together in a run (default 32).")]
Batch = Annotated[int | None, Option(help="Transitions in an update (default 64).")]
Checkpoint = Annotated[str, Option(help="An iteration, latest, best or best-real; for evaluate, also all.")]
Row = Annotated[int | None, Option("--run", help="The row of results.csv to use (default: highest reward).")]
K = Annotated[int | None, Option("--k", "-k", help="Items to recommend (default: a slate).")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting; repeatable.")]
ForceFile = Annotated[bool, Option("--force", help="Replace a file that jaxrec did not write as it is now.")]
ForceFolder = Annotated[bool, Option("--force", help="Replace an earlier one, if no other files are in it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Plugin = Annotated[
    list[Path] | None,
    Option(callback=load_plugins, help="A Python file that defines a learner or an environment."),
]
