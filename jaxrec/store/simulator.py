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
from jaxrec.envs.slate.env import SlateEnv, SlateSettings
from jaxrec.envs.slate.histories import Histories
from jaxrec.envs.slate.response import ModelSettings, Response, Taste
from jaxrec.networks import ENCODERS
from jaxrec.store.formats import read_arrays, read_json, write_arrays, write_json
from jaxrec.store.migrations import added_settings
from jaxrec.store.source import Source, TableFolder
lazy from jaxrec.data import Dataset, DataSettings, load_dataset
lazy from jaxrec.envs.slate.catalogue import build_catalogue
lazy from jaxrec.envs.slate.fitting import fit_response
lazy from jaxrec.envs.slate.scoring import score

DESCRIPTION, TABLES = "simulator.json", "tables.npz"


@dataclasses.dataclass(frozen=True, repr=False)
class Simulator:
    """Simulated users, fitted to a log. Pass it, or its folder, wherever a verb takes `env`."""

    name: str
    """The log's."""
    report: dict[str, Any]
    """The log's size, what was dropped or assumed, and held-out scores."""
    settings: dict[str, Any]
    """`data.*` and `model.*`, as fitted."""
    tables: SlateEnv
    """The pure world, without settings."""

    settings_type = SlateSettings

    @property
    def ids(self) -> Names:
        """The log's item ids, titles and user ids."""
        return self.tables.catalogue.ids()

    @classmethod
    def fit(
        cls, data: Dataset, model: ModelSettings, on_epoch: Callable[[str], None] = lambda _: None
    ) -> Self:
        if data.held_out.sum() == 0 or (~data.held_out).sum() < 2:
            raise UserError(
                "The log is too small: some users need two full slates, so that one can be held out."
            )
        if (size := data.slate.shape[1]) > len(data.item_ids):
            raise UserError(
                f"A slate of {size} cannot be filled from {len(data.item_ids)} items. Lower data.slate_size."
            )
        response, logits, epochs = fit_response(data, model, on_epoch)
        training, held_out = (
            np.flatnonzero(rows).astype(np.int32) for rows in (~data.held_out, data.held_out)
        )
        ids = Names(data.item_ids.tolist(), data.titles.tolist(), data.user_ids.tolist())
        catalogue = build_catalogue(data, model.history).replace(names=ids)
        parts: Any = None, catalogue, response, Histories.of(data), training, held_out
        report: dict[str, Any] = {
            "users": len(data.user_ids),
            "items": len(data.item_ids),
            "interactions": data.interactions,
        }
        notes = list(data.notes)
        if model.epochs and not epochs:
            notes.append("Training never improved the validation loss, so the model only counts rates.")
        report |= score(data, logits) | {"epochs": epochs, "dropped": data.dropped, "notes": notes}
        return cls(data.name, report, model.flat("model"), SlateEnv(*parts))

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
        arrays["response"] = Response(network, **arrays["response"])
        arrays["histories"] = Histories(**arrays["histories"])
        return cls(stored["name"], report, settings, SlateEnv(**arrays))

    @staticmethod
    def output(folder: str | Path, force: bool) -> FolderOutput:
        """The place for a new simulator. It refuses one that is taken."""
        return FolderOutput(folder, "simulator", (DESCRIPTION, TABLES), force)

    def save(self, folder: str | Path, force: bool = False) -> None:
        """Writes it to a new folder. `force` replaces an earlier simulator."""
        with self.output(folder, force).writing() as draft:
            write_arrays(draft / TABLES, self.tables)
            about = {"name": self.name, "report": self.report, "settings": self.settings}
            write_json(
                draft / DESCRIPTION,
                about | {"slate_size": self.tables.catalogue.slate_size, "ids": dataclasses.asdict(self.ids)},
            )

    def env(self, settings: Any = None) -> SlateEnv:
        """The pure environment, with default settings unless given."""
        settings = settings or SlateSettings()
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


def fit_log(log: Any, reading: DataSettings, model: ModelSettings, **tables: Any) -> Simulator:
    """Reads a log and fits its simulator. `log` and `tables` are the arguments of `load_dataset`."""
    dataset = load_dataset(log, reading, **tables)
    with Console(stderr=True).status("fitting") as status:
        simulator = Simulator.fit(dataset, model, status.update)
    simulator.settings.update(reading.replace(url="").flat("data"))  # a URL may hold a password
    return simulator
