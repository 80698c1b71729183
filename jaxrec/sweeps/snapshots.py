"""Evaluates the policies stored in a run folder, all of a wave's in one batch."""

import warnings
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxrec.core.errors import UserError
from jaxrec.envs.protocol import Environment
from jaxrec.evaluation.references import references_for
from jaxrec.evaluation.results import PLANNER, REAL_FIGURES, REAL_REFERENCES
from jaxrec.evaluation.sessions import FIGURES, REPORTED, SELECTION
from jaxrec.store.folder import RunFolder, Wave, as_cell
from jaxrec.store.plan import Point
from jaxrec.store.simulator import is_unseen, real_clicks, real_references
from jaxrec.store.source import Source, unwrapped
from jaxrec.sweeps.batched import BatchedRuns

type Checkpoint = int | str
PICKED_BY = frozendict({"best": "reward", "best-real": "validation_ndcg"})


def evaluate_snapshots(
    folder: RunFolder, checkpoint: Checkpoint, other: Source | None, changes: Mapping[str, Any]
) -> pd.DataFrame:
    """A row for each run and snapshot, with the columns of `results`.

    `other` and `changes` (`env.*` and `run.eval_sessions`) say where to evaluate, if not where it trained.
    """
    for key in changes:
        if not key.startswith("env.") and key != "run.eval_sessions":
            raise UserError(f"Evaluation can change env.* settings and run.eval_sessions, but not {key}.")
    source, points = other or folder.source, {}
    known = source.settings_type().flat("env")
    for trained in folder.plan.points:
        folder.source.require_same_items(trained.env, unwrapped(source)[0], trained.env)
        kept = {
            key: value for key, value in trained.flat().items() if key in known or not key.startswith("env.")
        }
        points[trained] = Point.build(kept | dict(changes), source)
        folder.source.require_same_items(trained.env, unwrapped(source)[0], points[trained].env)

    unseen = is_unseen(source, folder.source)
    if real_references(source) and not unseen:
        notice = (
            "No real figures are given: this run may have learned from the clicks that are held out there."
        )
        warnings.warn(notice, stacklevel=2)

    def play(wave: Wave, iterations: list[int], stream: int) -> pd.DataFrame:
        pairs = [(run, iteration) for iteration in iterations for run in wave.runs]
        mine = [points[folder.plan.point(run)] for run, _ in pairs]
        env = _with_features(source.env(mine[0].env), folder, wave)
        batched = BatchedRuns(
            env, mine, [0] * len(pairs), real=real_clicks(source, env.catalogue) if unseen else None
        )
        policies = jax.tree.map(lambda *x: np.concatenate(x), *[folder.policies(wave, i) for i in iterations])
        found = batched.evaluate(batched.shard(policies), mine[0].run.eval_sessions, stream)
        return pd.DataFrame(pairs, columns=["run", "iteration"]).join(pd.DataFrame(found))

    def play_all(stream: int) -> pd.DataFrame:
        return _marked(pd.concat([play(wave, wanted[wave], stream) for wave in wanted]), results)

    results, wanted = folder.read("results"), chosen_snapshots(folder, checkpoint)
    # Real figures belong to the simulator that is evaluated in, which may have others or none.
    results = results.drop(columns=[*REAL_FIGURES, *REAL_REFERENCES], errors="ignore")
    if checkpoint in PICKED_BY:
        trials, figure = play_all(SELECTION), PICKED_BY[checkpoint]
        if figure not in trials:
            raise UserError(
                f"{checkpoint} needs a fitted simulator with held-out clicks. Choose best or latest."
            )
        setting = trials["run"] // folder.plan.settings.seeds
        means = trials[figure].groupby([setting, trials["iteration"]]).transform("mean")
        latest_first = means.loc[
            trials.sort_values("iteration", ascending=False).index
        ]  # so that it wins a tie
        best = trials.loc[latest_first.groupby(trials["run"]).idxmax(), ["run", "iteration"]]
        wanted = {wave: sorted(set(best["iteration"][best["run"].isin(wave.runs)])) for wave in wanted}
    table = play_all(REPORTED)
    if checkpoint in PICKED_BY:
        table = table.merge(best)

    if other is not None or changes or table["oracle"].isna().any():  # otherwise the run's own stand
        places = [points[folder.plan.point(run)] for run in table["run"]]
        found = references_for(source.env, [point.env for point in places], places[0].run.eval_sessions)
        planned = [name for name in table if name.startswith(PLANNER)]  # this world may have none
        table = table.drop(columns=planned).assign(**pd.DataFrame(found))
    beside = real_references(source) if "ndcg" in table else {}
    real = table.filter(REAL_FIGURES).assign(**beside)
    columns = [name for name in results if not name.startswith(PLANNER)]
    columns += [name for name in table if name.startswith(PLANNER)]
    table = table[columns].join(real).sort_values(["run", "iteration"], ignore_index=True)
    for key in folder.plan.swept:
        if key in changes:  # its column must show what was used, and the runs must still be told apart
            table.insert(table.columns.get_loc(key), trained_key(key), table[key])
            table[key] = [as_cell(points[folder.plan.point(run)].flat()[key]) for run in table["run"]]
    return table


def trained_key(key: str) -> str:
    """The column that holds a swept setting's value in training, where an evaluation has changed it."""
    return f"trained.{key}"


def chosen_snapshots(folder: RunFolder, checkpoint: Checkpoint) -> dict[Wave, list[int]]:
    """The iterations that `checkpoint` may mean, for each wave that has any."""
    stored = {wave: iterations for wave in folder.waves if (iterations := wave.snapshots())}
    if not stored:
        raise UserError(f"{folder.path} has no snapshot yet.")
    if checkpoint in ("latest", *PICKED_BY):
        # Otherwise an earlier policy, even the untrained one, would quietly stand in for a lost snapshot.
        reached = folder.read("results")["iteration"]
        for wave in folder.waves:
            if (last := int(reached[wave.runs.start])) and not wave.snapshot(last).exists():
                there = ", ".join(map(str, stored.get(wave, []))) or "none"
                raise UserError(f"{wave.snapshot(last)} is missing. Checkpoints that are left: {there}.")
    if checkpoint == "all":
        return stored
    if checkpoint in PICKED_BY:  # among the curve's points, so that it does not depend on when saves fell
        every = folder.plan.settings.evaluate_every
        return {
            wave: [i for i in found if i % every == 0 or i == found[-1]] for wave, found in stored.items()
        }
    if checkpoint == "latest":
        return {wave: iterations[-1:] for wave, iterations in stored.items()}
    found = {
        wave: [i] for wave, iterations in stored.items() for i in iterations if str(i) == str(checkpoint)
    }
    if not found:
        there = ", ".join(map(str, next(iter(stored.values()))))
        raise UserError(
            f"There is no checkpoint {checkpoint!r}. Choose latest, best, best-real, all, or one of: {there}."
        )
    return found


def _with_features(env: Environment, folder: RunFolder, wave: Wave) -> Environment:
    """A policy keeps reading the features that it was trained on, wherever it is evaluated."""
    return env.replace(catalogue=folder.env(folder.plan.point(wave.runs[0])).catalogue)


def _marked(found: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Adds each run's identity and status, and blanks the figures of a run after it failed."""
    table = found.merge(results.drop(columns=["iteration", *FIGURES]), on="run")
    table.loc[table["iteration"] >= table["failed_at"], found.columns.drop(["run", "iteration"])] = np.nan
    return table
