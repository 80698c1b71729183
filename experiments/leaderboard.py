"""Learners in the standard worlds: each is tuned by the same search, and reported on unseen seeds."""

import argparse
from dataclasses import dataclass

import pandas as pd

from experiments.worlds_common import PARTIAL, QUICK_PAIR, WorldStudy, rewards
from jaxrec.envs.standard import standard_worlds
from jaxrec.store import lookup  # noqa: F401  (registers the worlds)

LEARNERS = ["ppo", "reinforce", "slateq", "sac", "td3", "dqn"]
WORLDS = [*standard_worlds(), f"sardine/SlateTopK-Uncertain{PARTIAL}"]
PACES = [0.3, 1.0, 3.0]
TUNING_SEED = 100
# SlateQ's paper; SAC in SARDINE's; and EasyRL4Rec's best, which trains on a model of the ratings.
PUBLISHED = {
    "recsim/interest-evolution": 174.6,
    "sardine/SingleItem-BoredInf": 70,
    f"sardine/SlateTopK-Uncertain{PARTIAL}": 125,
    "sardine/SlateRerank-Bored": 14.82,
    "coat": 81.8,
}


@dataclass(frozen=True)
class Leaderboard(WorldStudy):
    learners: list[str]
    iterations: int

    @classmethod
    def options(cls, parser: argparse.ArgumentParser) -> None:
        super().options(parser)
        parser.add_argument("--learners", nargs="+", default=LEARNERS)
        parser.add_argument("--iterations", type=int, default=1000, help="of 512 steps each")

    def rows(self, world: str, learners: list[str]) -> pd.DataFrame:
        name = f"{'+'.join(learners)}-{self.iterations}"
        budget = {"iterations": self.iterations, "run.evaluate_every": self.iterations}
        budget |= {"run.eval_sessions": 512, "run.curve_sessions": 1, "run.keep_gb": 0}
        search, one_seed = (
            {"agent": learners, "agent.pace": PACES},
            {"seeds": 1, "run.first_seed": TUNING_SEED},
        )
        trials = self.sweep(f"{name}-tuning", world, search, budget | one_seed)
        paces = trials.sort_values("reward", na_position="first").groupby("agent")["agent.pace"].last()
        tuned = {f"learners.{learner}.pace": pace for learner, pace in paces.items()}
        table = rewards(world, self.sweep(name, world, {"agent": learners}, budget | tuned))
        return table.assign(pace=table["agent"].map(paces), published=PUBLISHED.get(world, float("nan")))


def as_markdown(table: pd.DataFrame) -> str:
    """Worlds by learners, as mean ± half the 95% interval, with each world's best in bold."""
    text = table["mean"].map("{:.1f}".format) + ((table["high"] - table["low"]) / 2).map(" ± {:.1f}".format)
    text += table["seeds"].map(lambda count: "" if count == 5 else f" ({count} seeds)")  # if some diverged
    best = table["mean"] == table.groupby("world")["mean"].transform("max")
    cells = table.assign(text=text.mask(best, "**" + text + "**")).pivot(index="world", columns="agent")[
        "text"
    ]
    beside = table.groupby("world", sort=False).first().filter(["random", "oracle", "planner", "published"])
    wide = beside.round(1).astype(object).join(cells[table["agent"].unique()]).fillna("–").reset_index()
    lines = [wide.columns, ["---"] * wide.shape[1], *wide.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def main(board: Leaderboard) -> None:
    worlds, learners = ([x] for x in QUICK_PAIR) if board.quick else (board.worlds or WORLDS, board.learners)
    table = pd.concat([board.rows(world, learners) for world in worlds], ignore_index=True)
    board.save_table("leaderboard", table)
    print(as_markdown(table))


if __name__ == "__main__":
    main(Leaderboard.from_command_line(__doc__))
