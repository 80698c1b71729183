"""A fitted slate simulator, and its folder."""

import dataclasses
import html
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import pandas as pd
lazy from rich.console import Console

from jaxrec.core.catalogue import Catalogue, Names
from jaxrec.core.errors import UserError
from jaxrec.core.outputs import FolderOutput
from jaxrec.data.events import Events
from jaxrec.envs.slate.choice import Choice
from jaxrec.envs.slate.env import SettingsWithoutRepeats, SlateEnv, SlateSettings
from jaxrec.envs.slate.histories import Histories
from jaxrec.envs.slate.response import ModelSettings, Response, Taste
from jaxrec.evaluation.real import RealClicks
from jaxrec.evaluation.results import COUNTING
from jaxrec.networks import ENCODERS
from jaxrec.store.formats import read_arrays, read_json, write_arrays, write_json
from jaxrec.store.migrations import added_settings
from jaxrec.store.source import Source, TableFolder, unwrapped
lazy from jaxrec.data import Dataset, DataSettings, load_dataset
lazy from jaxrec.envs.slate.building import build_simulator
lazy from jaxrec.evaluation.trust import held_against_real

DESCRIPTION, TABLES = "simulator.json", "tables.npz"


@dataclasses.dataclass(frozen=True, repr=False)
class Simulator:
    """Simulated users, fitted to a log. Pass it, or its folder, wherever a verb takes `env`."""

    name: str
    """The log's."""
    report: dict[str, Any]
    """The log's size, what was dropped or assumed, held-out scores, and how it compares with real clicks."""
    settings: dict[str, Any]
    """`data.*` and `model.*`, as fitted."""
    tables: SlateEnv
    """The pure world, without settings."""
    events: Events
    """The log's own rows."""

    @property
    def settings_type(self) -> type[SlateSettings]:
        """The class of its `env.*` settings, whose defaults follow the log."""
        return SlateSettings if self.report["repeats"] else SettingsWithoutRepeats

    @property
    def ids(self) -> Names:
        """The log's item ids, titles and user ids."""
        return self.tables.catalogue.ids()

    @classmethod
    def fit(
        cls, data: Dataset, model: ModelSettings, on_epoch: Callable[[str], None] = lambda _: None
    ) -> Self:
        tables, report = build_simulator(data, model, on_epoch)
        fitted = cls(data.name, report, model.flat("model"), tables, data.events)
        on_epoch("checking against held-out clicks")
        return dataclasses.replace(fitted, report=report | held_against_real(fitted.env(), data.events))

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / DESCRIPTION).is_file():
            raise UserError(
                f"{folder} is not a simulator: it has no {DESCRIPTION}. Make one with `jaxrec fit`."
            )
        stored = read_json(folder / DESCRIPTION, "simulator")
        arrays = read_arrays(folder / TABLES).nested()
        settings = added_settings(ModelSettings().flat("model")) | stored["settings"]
        report = stored["report"]
        if (encoder := settings["model.encoder"]) not in ENCODERS:
            raise UserError(
                f"{folder} needs the encoder {encoder!r}. Import its module first, or pass --plugin."
            )
        network = Taste(settings["model.encoder"], settings["model.width"], len(report["behaviours"]))
        arrays["catalogue"] = Catalogue(
            **arrays["catalogue"],
            slate_size=stored["slate_size"],
            history_length=settings["model.history"],
            tastes=True,
            names=Names(**stored["ids"]),
        )
        arrays["settings"] = None
        if report["choice"]:
            arrays["response"]["choice"] = Choice(
                **arrays["response"]["choice"], with_liking=report["liking"]
            )
        arrays["response"] = Response(network, **arrays["response"])
        arrays["histories"] = Histories(**arrays["histories"])
        events = Events(**arrays.pop("events"))
        return cls(
            stored["name"], report, settings, SlateEnv(**arrays, remembers=stored["remembers"]), events
        )

    @staticmethod
    def output(folder: str | Path, force: bool) -> FolderOutput:
        """The place for a new simulator. It refuses one that is taken."""
        return FolderOutput(folder, "simulator", (DESCRIPTION, TABLES), force)

    def save(self, folder: str | Path, force: bool = False) -> None:
        """Writes it to a new folder. `force` replaces an earlier simulator."""
        with self.output(folder, force).writing() as draft:
            arrays = {name: value for name, value in vars(self.tables).items() if name != "remembers"}
            write_arrays(draft / TABLES, arrays | {"events": self.events})
            about: dict[str, Any] = {"name": self.name, "report": self.report, "settings": self.settings}
            about["remembers"] = self.tables.remembers
            write_json(
                draft / DESCRIPTION,
                about | {"slate_size": self.tables.catalogue.slate_size, "ids": dataclasses.asdict(self.ids)},
            )

    def env(self, settings: Any = None) -> SlateEnv:
        """The pure environment, with default settings unless given."""
        settings = settings or self.settings_type()
        behaviours, catalogue = self.report["behaviours"], self.tables.catalogue
        if not 1 <= len(settings.weights) <= len(behaviours):
            raise UserError(
                f"env.weights takes at most one number for each behaviour: {', '.join(behaviours)}."
            )
        if not settings.repeats and len(catalogue.items) < settings.max_depth * catalogue.slate_size:
            raise UserError(
                f"{len(catalogue.items)} items cannot fill a session without repeats. Lower env.max_depth."
            )
        return self.tables.replace(settings=settings)

    def store(self, folder: TableFolder) -> None:
        self.save(folder.path)

    def require_same_items(self, settings: Any, other: Source, other_settings: Any) -> None:
        if not isinstance(other, Simulator):
            raise UserError(
                f"This run learned the items of {self.name}, which are not those of {other.name}."
            )
        mine, theirs = self.tables.catalogue, other.tables.catalogue
        for what, same in {
            f"items differ ({len(mine.items)} and {len(theirs.items)})": self.ids.items == other.ids.items,
            f"users differ ({len(mine.users)} and {len(theirs.users)})": self.ids.users == other.ids.users,
            "slate sizes differ": mine.slate_size == theirs.slate_size,
            "history lengths differ": mine.history_length == theirs.history_length,
        }.items():
            if not same:
                raise UserError(f"This run's simulator and {other.name} are not compatible: their {what}.")

    def __repr__(self) -> str:
        sizes = ", ".join(f"{self.report[key]:,} {key}" for key in ("users", "items", "interactions"))
        return f"Simulator({self.name!r}: {sizes})"

    def scores(self) -> pd.DataFrame:
        """A DataFrame of held-out scores, a row for each behaviour."""
        return pd.DataFrame(self.report["behaviours"]).T.astype(float).rename_axis("behaviour").reset_index()

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(repr(self))}</p>{self.scores().round(4).to_html(index=False, na_rep='')}"


def simulator_of(source: Source) -> Simulator | None:
    """The fitted simulator that `source` is or wraps."""
    inner, _ = unwrapped(source)
    return inner if isinstance(inner, Simulator) else None


def real_clicks(source: Source, catalogue: Catalogue) -> RealClicks | None:
    """The held-out clicks to score a policy for `catalogue` on, if a history is all that it needs."""
    simulator = simulator_of(source)
    if simulator is None or catalogue.names != simulator.tables.catalogue.names:
        return None
    if catalogue.feature_count or catalogue.response_count or catalogue.candidate_count:
        return None
    return RealClicks.of(simulator.events, len(catalogue.items))


def is_unseen(source: Source, trained_in: Source) -> bool:
    """Whether the clicks that `source` holds out were also kept from the world that a policy trained in."""
    ours, theirs = simulator_of(source), simulator_of(trained_in)
    if ours is None or theirs is None:
        return False
    same_log = all(
        np.array_equal(getattr(ours.events, x), getattr(theirs.events, x)) for x in ("item", "start")
    )
    return same_log and bool((theirs.events.held_out <= ours.events.held_out).all())


def real_references(source: Source) -> dict[str, float]:
    """The columns of a results table that stand beside a policy's real figures."""
    simulator = simulator_of(source)
    found = simulator.report.get("real", {}) if simulator else {}
    return {
        f"{name}_{figure}": found[name][figure] for name in COUNTING if found for figure in ("ndcg", "recall")
    }


def fit_log(log: Any, reading: DataSettings, model: ModelSettings, **tables: Any) -> Simulator:
    """Reads a log and fits its simulator. `log` and `tables` are the arguments of `load_dataset`."""
    dataset = load_dataset(log, reading, **tables)
    # In a notebook, rich's live display would need ipywidgets, and warn on each update without it.
    with Console(stderr=True, force_jupyter=False).status("fitting") as status:
        simulator = Simulator.fit(dataset, model, status.update)
    simulator.settings.update(reading.replace(url="").flat("data"))  # a URL may hold a password
    return simulator
