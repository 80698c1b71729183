"""One function a command. Heavy imports are lazy, so that --help is quick."""

import csv
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import jaxrec
from jaxrec.cli import options as flag
from jaxrec.cli.options import values
from jaxrec.core.config import parse_values, split_pairs
from jaxrec.core.errors import Stopped
from jaxrec.core.files import with_home
from jaxrec.runtime.verbs import verb
lazy from jaxrec.bench import run_suites
lazy from jaxrec.cli import output
lazy from jaxrec.cli.reference import settings_page
lazy from jaxrec.sweeps.snapshots import trained_key

app = Typer(
    help="Seed-parallel training of reinforcement-learning recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def fit(
    data: Annotated[str, Argument(help="demo, a known name such as ml-1m, or a file, folder or archive.")],
    out: Annotated[Path, flag.out("The simulator's folder.")],
    columns: Annotated[
        str, Option(help="user=..,item=..,time=..,label=.. where the names are unusual.")
    ] = "",
    users: Annotated[Path | None, Option(help="A table of user features.")] = None,
    items: Annotated[Path | None, Option(help="A table of item features.")] = None,
    settings: flag.Set = None,
    plugin: flag.Plugin = None,
    force: flag.ForceFolder = False,
    json: flag.Json = False,
) -> None:
    """Fit a simulator to an interaction log."""
    named = split_pairs(columns.split(","), "--columns") if columns else None
    simulator = jaxrec.fit(
        data, out, columns=named, users=users, items=items, settings=values(settings), force=force
    )
    output.fitted(simulator, out, json)


@app.command("sweep", help="Train a grid or a random search of settings, with several seeds each.")
@app.command("train", help="Train several seeds of a learner, or resume a run.")
def train(
    env: flag.Env = None,
    agent: flag.AgentName = None,
    td: flag.Td = None,
    seeds: flag.Seeds = None,
    iterations: flag.Iterations = None,
    sessions: flag.Sessions = None,
    batch: flag.Batch = None,
    out: Annotated[Path | None, flag.out("The run's folder (default: a new one under runs/).")] = None,
    force: flag.ForceFolder = False,
    config: Annotated[
        str | None, Option(help="A TOML file of settings, or the preset `paper` or `wide`.")
    ] = None,
    settings: flag.Set = None,
    resume: Annotated[
        str | None, Option(metavar="RUN", help="Continue this run from its last checkpoint.")
    ] = None,
    grid: Annotated[list[str] | None, Option(metavar="KEY=V1,V2", help="Sweep these values.")] = None,
    random: Annotated[
        list[str] | None, Option(metavar="KEY=[log:]LOW:HIGH", help="Sweep random draws.")
    ] = None,
    samples: Annotated[int | None, Option(help="Random draws to make (default 10).")] = None,
    coordinator: Annotated[
        str | None, Option(help="HOST:PORT of process 0, or `auto` on Slurm or a TPU pod.")
    ] = None,
    processes: Annotated[int | None, Option(help="Processes in the cluster.")] = None,
    process_id: Annotated[int | None, Option(help="This process's number, from 0.")] = None,
    plugin: flag.Plugin = None,
    json: flag.Json = False,
) -> None:
    if (coordinator, processes, process_id) != (None, None, None):
        jaxrec.connect(None if coordinator == "auto" else coordinator, processes, process_id)
        # The collectives library greets on file descriptor 1, which would spoil --json.
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
    ranges = split_pairs(random or [], "--random")
    try:
        run = jaxrec.train(
            env,
            agent,
            td=td,
            seeds=seeds,
            iterations=iterations,
            sessions=sessions,
            batch=batch,
            out=out,
            force=force,
            config=config,
            settings=values(settings),
            resume=resume,
            grid={key: parse_values(text) for key, text in split_pairs(grid or [], "--grid").items()},
            random={key: text if ":" in text else parse_values(text) for key, text in ranges.items()},
            samples=samples,
        )
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        raise Exit(stopped.exit_code) from None
    output.trained(run, json)
    if (run.results["status"] == "failed").all():
        raise Exit(1)


@app.command()
def evaluate(
    run: flag.RunPath,
    env: flag.Env = None,
    checkpoint: flag.Checkpoint = "latest",
    settings: flag.Set = None,
    plugin: flag.Plugin = None,
    json: flag.Json = False,
) -> None:
    """Play greedy sessions with a run's policies, beside the reference policies."""
    loaded = jaxrec.load(run)
    table = loaded.evaluate(env, checkpoint, values(settings))
    keys = [name for key in loaded.swept for name in (trained_key(key), key) if name in table]
    output.evaluated(table, keys, json)


@app.command()
@verb()
def recommend(
    run: flag.RunPath,
    history: Annotated[str, Option(help="Clicked item ids, oldest first, separated by commas.")] = "",
    user: Annotated[
        str | None, Option(help="The user's id. Without --history, their logged clicks are used.")
    ] = None,
    k: flag.K = None,
    seen: Annotated[bool, Option("--include-seen", help="Allow items that the user has seen.")] = False,
    row: flag.Row = None,
    checkpoint: flag.Checkpoint = "latest",
    plugin: flag.Plugin = None,
    json: flag.Json = False,
) -> None:
    """Recommend items for a history."""
    clicked = [
        item for line in csv.reader(history.splitlines(), skipinitialspace=True) for item in line if item
    ]
    output.recommended(jaxrec.load(run).policy(row, checkpoint).recommend(clicked, user, k, not seen), json)


@app.command()
def export(
    run: flag.RunPath,
    out: Annotated[Path, flag.out("A new folder.")],
    force: flag.ForceFolder = False,
    k: flag.K = None,
    row: flag.Row = None,
    checkpoint: flag.Checkpoint = "latest",
    plugin: flag.Plugin = None,
    json: flag.Json = False,
) -> None:
    """Export a policy, so that it runs with JAX alone."""
    jaxrec.load(run).policy(row, checkpoint).export(out, k, force)
    output.wrote(out, json)


@app.command()
def simulate(
    out: Annotated[Path, flag.out("A .csv or .parquet file.")],
    force: flag.ForceFile = False,
    env: flag.Env = None,
    users: Annotated[int, Option(help="Users to simulate, one session each.")] = 1000,
    policy: Annotated[
        str | None, Option(help="random (default), popular, constant, oracle, last-viewed, or a run.")
    ] = None,
    seed: Annotated[int, Option(help="Seed of the users and their responses.")] = 0,
    settings: flag.Set = None,
    plugin: flag.Plugin = None,
    json: flag.Json = False,
) -> None:
    """Write a log of simulated users under a policy."""
    jaxrec.simulate(env, users, out, policy=policy, seed=seed, settings=values(settings), force=force)
    output.wrote(out, json)


@app.command()
def report(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Run folders.")],
    out: Annotated[Path, flag.out("An .html file; or .md, .csv or .tex for the table alone.")],
    force: flag.ForceFile = False,
    json: flag.Json = False,
) -> None:
    """Compare runs in one self-contained page."""
    jaxrec.report(runs, out, force=force)
    output.wrote(out, json)


@app.command()
@verb()
def bench(
    suites: Annotated[
        list[str] | None,
        Argument(
            help="paper (default), learners, scaling, accelerator, features, verbs, worlds, all; table."
        ),
    ] = None,
    env: Annotated[str | None, Option(help="Default: a generated simulator of MovieLens-1M's size.")] = None,
    agent: flag.AgentName = None,
    td: flag.Td = None,
    seeds: Annotated[int | None, Option(help="Seeds, in place of the suite's.")] = None,
    sessions: flag.Sessions = None,
    batch: flag.Batch = None,
    iterations: Annotated[int | None, Option(help="Iterations to time (default: a second's worth).")] = None,
    settings: flag.Set = None,
    plugin: flag.Plugin = None,
    json: flag.Json = False,
) -> None:
    """Time training and the other verbs on this machine."""
    flags = {"agent": agent, "td": td, "seeds": seeds, "sessions": sessions, "batch": batch}
    given = values(settings) | {key: value for key, value in flags.items() if value is not None}
    output.benchmarked(run_suites(suites or ["paper"], with_home(env), given, iterations), json)


@app.command("settings")
def list_settings(plugin: flag.Plugin = None) -> None:
    """List every learner and setting, in Markdown."""
    print(settings_page(), end="")
