"""A trained policy that speaks the user's own ids."""

import dataclasses
import functools
import json
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxrec.agents import Agent
from jaxrec.core import tracing
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.errors import UserError
from jaxrec.core.experience import PADDING, Observation
from jaxrec.core.outputs import FolderOutput
from jaxrec.core.tracing import EDITIONS_KEPT, edition, full_precision, inputs_read
from jaxrec.data.events import Events
from jaxrec.ops.arrays import direction, rows
from jaxrec.runtime.verbs import verb
from jaxrec.training.carry import is_recurrent

STRANGER = -1
BLOCK = 1024  # users in one call, so that batches of any size share a program


class Past(NamedTuple):
    """One user's item numbers, oldest first."""

    clicked: Any
    seen: Any  # clicked or not


class OpenCatalogue(Catalogue):
    """Gives a stranger the average user's metadata, and the taste that their history shows."""

    average: Array = dataclasses.field(kw_only=True)  # [G]

    def profiles(self, observation: Observation) -> Array:
        history, features = observation.history, self.items.shape[1]
        guess = jnp.broadcast_to(self.average, (history.shape[0], len(self.average)))
        if self.tastes:
            liked = (rows(self.items, history) * (history >= 0)[..., None]).sum(1)
            taste = jnp.where(history[:, -1:] >= 0, direction(liked), guess[:, -features:])
            guess = jnp.concatenate([guess[:, :-features], taste], 1)
        return jnp.where(observation.user[:, None] == STRANGER, guess, super().profiles(observation))


@functools.cache
def _opened(kind: type[Catalogue]) -> type[OpenCatalogue]:
    """`OpenCatalogue` on top of a world's own kind of catalogue, whose additions a learner may use."""
    if kind is Catalogue:
        return OpenCatalogue
    return type(kind.__name__, (OpenCatalogue, kind), {"__module__": kind.__module__})


@functools.partial(tracing.jit, static_argnums=4)
def _choose(agent: Agent, weights: Any, catalogue: Catalogue, observation: Observation, k: int) -> Any:
    return agent.recommend(weights, catalogue, observation, k)


def _reads_revealed(agent: Agent, weights: Any, catalogue: Catalogue) -> bool:
    if not (catalogue.feature_count or catalogue.response_count):
        return False
    weights, catalogue = jax.device_put((weights, catalogue))
    read = inputs_read(lambda seen: agent.recommend(weights, catalogue, seen, 1), catalogue.blank(1))
    return bool(read.features or read.responses)


class Policy:
    """A trained policy that takes and gives the log's own ids. `Run.policy` returns one."""

    def __init__(
        self, agent: Agent, weights: Any, catalogue: Catalogue, logged: Events | None = None
    ) -> None:
        names = catalogue.ids()
        kind: Any = type(catalogue)
        opened = _opened(kind)(**vars(catalogue), average=catalogue.users.mean(0))
        self.agent, self.weights, self.catalogue = jax.device_put((agent, weights, opened))
        self.names, self._logged = names, logged
        self._needs_session = is_recurrent(agent, catalogue) or _reads_revealed(agent, weights, catalogue)
        self._program = _program(edition((agent, catalogue)))
        self._items, self._titles = np.array(names.items, object), np.array(names.titles, object)
        self._item_numbers, self._user_numbers = (
            {id: n for n, id in enumerate(ids)} for ids in (names.items, names.users)
        )

    def choose(self, observation: Observation, k: int | None = None) -> tuple[Array, Array]:
        """Item numbers [B, k] and their scores for a world's own observations, with all that they reveal."""
        return _choose(self.agent, self.weights, self.catalogue, observation, self._count(k))

    def recommend(
        self, history: Iterable = (), user: Any = None, k: int | None = None, exclude_seen: bool = True
    ) -> pd.DataFrame:
        """The best `k` items (default: a slate) after `history`, the clicked ids, oldest first.

        Without a history, a known user's logged clicks are used, and all their logged items count as seen.
        For a batch, pass a list of histories or of users, or both; the result then has a `row` column.
        A score only ranks items for one user; it is no probability.
        """
        k = self._checked(k)
        batched, histories = _histories(history)
        users = list(user) if pd.api.types.is_list_like(user) else [user] * len(histories)
        if pd.api.types.is_list_like(user) and users and histories == [[]] and not batched:
            batched, histories = True, [[]] * len(users)
        if len(users) != len(histories):
            raise UserError(f"There are {len(histories)} histories but {len(users)} users.")

        numbers, clicked = self._number_users(users), self._number_items(histories)
        # A history of unknown items alone is still a history, and the log does not stand in for it.
        pasts = [
            self._looked_up(number) if not history else Past(items, items)
            for number, history, items in zip(numbers, histories, clicked, strict=True)
        ]
        blocks = [
            self._block(numbers[i : i + BLOCK], pasts[i : i + BLOCK], k, exclude_seen)
            for i in range(0, len(users), BLOCK)
        ]
        items, scores = (np.concatenate(part)[: len(users)] for part in zip(*blocks, strict=True))
        row, rank = np.nonzero(scores != -np.inf)  # fewer than k if nearly everything has been seen
        chosen = items[row, rank]
        columns = {
            "rank": rank + 1,
            "item": self._items[chosen],
            "title": self._titles[chosen],
            "score": scores[row, rank],
        }
        return pd.DataFrame({"row": row} | columns if batched else columns)

    @verb()
    def export(self, folder: str | Path, k: int | None = None, force: bool = False) -> None:
        """Writes `policy.jaxexport`, which needs only JAX, and `ids.json`. `force` replaces an export."""
        count = self._checked(k)
        output = FolderOutput(folder, "exported policy", ("policy.jaxexport", "ids.json"), force)

        def slate(user: Array, history: Array, banned: Array) -> tuple[Array, Array]:
            observation = Observation(user[None], history[None])
            items, scores = self.agent.recommend(
                self.weights, self.catalogue, observation, count, banned[None]
            )
            return items[0], scores[0]

        # Under vmap a learner's code sees one user, and never a batch of unknown size.
        program = jax.export.export(jax.jit(jax.vmap(slate)), platforms=("cpu", "cuda", "tpu"))
        batch, bans = jax.export.symbolic_shape("batch, bans")
        shapes = (batch,), (batch, self.catalogue.history_length), (batch, bans)
        exported = program(*(jax.ShapeDtypeStruct(shape, jnp.int32) for shape in shapes))
        ids = dataclasses.asdict(self.names) | {"history": self.catalogue.history_length}
        with output.writing() as draft:
            draft.mkdir()
            (draft / "policy.jaxexport").write_bytes(exported.serialize())
            (draft / "ids.json").write_text(json.dumps(ids))

    def _checked(self, k: int | None) -> int:
        if self._needs_session:
            raise UserError(
                "This policy reads what its world reveals or what it remembers of a session, which a history "
                "does not hold. Give it a whole observation: `policy.choose(observation)`."
            )
        return self._count(k)

    def _count(self, k: int | None) -> int:
        if k is not None and not (isinstance(k, int | np.integer) and k >= 1):
            raise UserError(f"k must be a whole number of at least 1, not {k!r}.")
        return min(k or self.catalogue.slate_size, len(self._items))

    def _number_users(self, users: Sequence) -> list[int]:
        numbers = [None if user is None else _number(self._user_numbers, user) for user in users]
        unknown = [user for user, n in zip(users, numbers, strict=True) if n is None and not pd.isna(user)]
        _notice("Unknown users, served from their history alone", unknown)
        return [STRANGER if number is None else number for number in numbers]

    def _number_items(self, histories: Sequence[list]) -> list[list[int]]:
        known, clicked, unknown = self._item_numbers, [], []
        for history in histories:
            try:
                clicked.append([known[str(item)] for item in history])
            except KeyError:
                numbers = [_number(known, item) for item in history]
                clicked.append([number for number in numbers if number is not None])
                unknown += [item for item, number in zip(history, numbers, strict=True) if number is None]
        _notice("Skipped unknown items", unknown)
        return clicked

    def _looked_up(self, user: int) -> Past:
        if self._logged is None or user == STRANGER:
            return Past([], [])
        own = slice(self._logged.start[user], self._logged.end[user])
        return Past(self._logged.item[own][self._logged.click[own]], self._logged.item[own])

    def _block(self, users: list[int], pasts: list[Past], k: int, exclude_seen: bool) -> Any:
        # Padding both sizes to powers of two keeps the number of compiled shapes small.
        length = self.catalogue.history_length
        longest = max(length, *(len(past.seen) for past in pasts))
        size, width = (1 << (n - 1).bit_length() for n in (len(users), longest))
        history = _padded([past.clicked[-length:] for past in pasts], size, length)
        seen = _padded([past.seen for past in pasts], size, width) if exclude_seen else None
        observation = Observation(np.resize(np.array(users, np.int32), size), history)  # type: ignore[arg-type]
        with jax.enable_x64(False):
            return self._program(self.agent, self.weights, self.catalogue, observation, seen, k)


def _padded(lists: list, size: int, width: int) -> np.ndarray:
    """[size, width] with each list at the right of its row."""
    table = np.full((size, width), PADDING, np.int32)
    for row, items in zip(table, lists, strict=False):
        row[width - len(items) :] = items
    return table


@functools.lru_cache(EDITIONS_KEPT)
def _program(_edition: Hashable) -> Callable:
    """As `tracing.jit`, but a policy looks its program up once, and not for each request."""

    @full_precision()
    def recommend(
        agent: Agent, weights: Any, catalogue: Catalogue, seen: Observation, banned: Any, k: int
    ) -> Any:
        return agent.recommend(weights, catalogue, seen, k, banned)

    return jax.jit(recommend, static_argnames="k")


def _histories(history: Any) -> tuple[bool, list[list]]:
    """Whether `history` is a batch, and its histories."""
    is_list = pd.api.types.is_list_like
    if history is None or (is_list(history) and not isinstance(history, Mapping | pd.DataFrame)):
        given = [] if history is None else list(history)
        nested = set(map(is_list, given))
        if len(nested) < 2:
            return any(nested), list(map(list, given)) if any(nested) else [given]
    raise UserError("history must be a list of item ids, or a list of such lists with one for each user.")


def _number(numbers: dict[str, int], id: Any) -> int | None:
    """As in `fit`, a whole float stands for the integer: it is what pandas makes of integers with gaps."""
    if str(id) not in numbers and isinstance(id, float | np.floating) and float(id).is_integer():
        id = int(id)
    return numbers.get(str(id))


def _notice(what: str, ids: list) -> None:
    if ids:
        distinct = list(dict.fromkeys(map(str, ids)))
        more = f" and {len(distinct) - 5} more" * (len(distinct) > 5)
        warnings.warn(f"{what}: {', '.join(distinct[:5])}{more}.", stacklevel=4)
