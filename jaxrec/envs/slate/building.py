"""From a log's arrays to a slate simulator's tables: which models the log needs, fitted and scored."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrec.core import tracing
from jaxrec.core.catalogue import Catalogue, Names
from jaxrec.core.errors import UserError
from jaxrec.data.dataset import Dataset
from jaxrec.envs.slate.catalogue import build_catalogue
from jaxrec.envs.slate.choice import Choice
from jaxrec.envs.slate.choice_fitting import fit_choice
from jaxrec.envs.slate.env import SlateEnv, SlateSettings
from jaxrec.envs.slate.fitting import fit_response, scored_rows
from jaxrec.envs.slate.histories import Histories
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.envs.slate.scoring import score
from jaxrec.envs.slate.vectors import WIDTH, item_vectors

RARE_REPEATS = 0.01  # below this share of clicks, repeats are taken for accidents of the log
FEW_ITEMS = 1000  # a learner tells fewer items apart with half of each vector, which is faster
BLOCK = 4096


def build_simulator(
    data: Dataset, model: ModelSettings, on_epoch: Callable[[str], None]
) -> tuple[SlateEnv, dict[str, Any]]:
    """The world without settings, and the report of its fit."""
    _require_enough(data)
    choosing, about_choice = wants_choice(data, model)
    repeats, about_repeats = allows_repeats(data)
    notes = [*data.notes, about_choice, about_repeats]

    # Where the only misses are sampled ones, the choice model says all that there is to say of a click.
    choice_alone = choosing and data.negatives > 0
    liking = model.replace(epochs=0) if choice_alone and len(data.behaviours) == 1 else model
    response, logits, epochs = fit_response(data, liking, on_epoch)
    if liking.epochs and not epochs:
        notes.append("Training never improved the validation loss, so the model only counts rates.")

    histories, scored = Histories.of(data), scored_rows(data)
    if choosing:
        again = data.events.repeat_share() >= RARE_REPEATS
        whole, early = fit_choice(data.events, data.item_features, model, not choice_alone, again, on_epoch)
        response = response.replace(choice=whole)
    if choice_alone:
        # It learns from events and not from slates, so only some places of a scored slate are new to it.
        judged = whole if data.held_out.any() else early
        logits[..., 0] = _against_negatives(judged, histories, data, np.flatnonzero(scored), model.history)
    places = data.unseen[scored] if choice_alone else np.ones(logits.shape[:2], bool)

    starts: Any = [np.flatnonzero(rows).astype(np.int32) for rows in (~data.held_out, scored)]
    tables = SlateEnv(None, _catalogue(data, model.history), response, histories, *starts, remembers=True)  # type: ignore[arg-type]
    sizes = {"users": len(data.user_ids), "items": len(data.item_ids), "interactions": data.interactions}
    about = {"choice": choosing, "liking": not choice_alone, "repeats": repeats, "epochs": epochs}
    return tables, sizes | score(data, logits, scored, places) | about | {
        "dropped": data.dropped,
        "notes": notes,
    }


def _catalogue(data: Dataset, history_length: int) -> Catalogue:
    ids = Names(data.item_ids.tolist(), data.titles.tolist(), data.user_ids.tolist())
    vectors = item_vectors(data.events, data.item_features)
    width = WIDTH if len(vectors) >= FEW_ITEMS else WIDTH // 2
    return build_catalogue(data, history_length).replace(names=ids, vectors=vectors[:, :width].copy())


def _require_enough(data: Dataset) -> None:
    if (~data.held_out).sum() < 2 or np.bincount(data.user).max() < 2:
        raise UserError("The log is too small: some users need two full slates, so that one can be held out.")
    if (size := data.slate.shape[1]) > len(data.item_ids):
        raise UserError(
            f"A slate of {size} cannot be filled from {len(data.item_ids)} items. Lower data.slate_size."
        )


def wants_choice(data: Dataset, model: ModelSettings) -> tuple[bool, str]:
    """Whether to model choice, and a note that says why."""
    kind, parts = ("clicks alone", "choice") if data.negatives else ("ratings", "choice and liking")
    if model.choice != "auto":
        wanted = model.choice == "true"
        return wanted, f"Model: {parts if wanted else 'liking alone'}, as model.choice asks."
    if data.negatives or data.rated:
        return True, f"Model: {parts}, since a log of {kind} holds only what people chose (model.choice)."
    return False, (
        "Model: liking alone, since a log with misses is taken to hold what was shown. "
        "If people picked these items themselves, set model.choice=true."
    )


def allows_repeats(data: Dataset) -> tuple[bool, str]:
    """The default of `env.repeats`, and a note that says why."""
    share = data.events.repeat_share()
    seen = f"{share:.1%} of the log's clicks are on an item that the user had clicked before"
    if share >= RARE_REPEATS:
        return True, f"Repeats: allowed, since {seen} (env.repeats)."
    if len(data.item_ids) < SlateSettings.max_depth * data.slate.shape[1]:
        return True, f"Repeats: allowed, since {len(data.item_ids)} items cannot fill a session without them."
    return False, f"Repeats: none, since {seen} (env.repeats)."


def _against_negatives(
    choice: Choice, histories: Histories, data: Dataset, numbers: np.ndarray, length: int
) -> np.ndarray:
    """[rows, K] the log odds that an item of these slates was chosen, and not sampled at random."""

    @tracing.jit
    def log_chances(choice: Choice, histories: Histories, row: Any, slate: Any) -> Any:
        return choice.log_chances(histories.observe(row, length).history, slate)

    size = min(BLOCK, len(numbers))
    blocks = np.resize(numbers, (-(-len(numbers) // size), size)).astype(np.int32)
    found = np.concatenate([log_chances(choice, histories, block, data.slate[block]) for block in blocks])
    return found[: len(numbers)] + np.log(len(data.item_ids) / data.negatives)
