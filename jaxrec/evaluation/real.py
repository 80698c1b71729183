"""How well a policy ranks what real people went on to click.

A policy gets a user and their earlier clicks, and returns 10 items that are not among those. NDCG and recall
hold them against the user's later clicks. Shapes: P users, N items, K = 10.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from jaxrec.agents.base import Agent
from jaxrec.core.catalogue import Catalogue
from jaxrec.core.experience import Observation
from jaxrec.core.trees import Tree, static
from jaxrec.data.events import Events
from jaxrec.evaluation.sessions import SLOTS
from jaxrec.ops.arrays import latest, rows

K = 10
FEWEST_USERS, MOST_USERS, MOST_SCORES = 1000, 10_000, 10**8  # of a large log, a fixed sample is asked


class Questions(Tree):
    """P users and their earlier clicks, as bounds into one array."""

    user: Array  # [P]
    start: Array  # [P]
    end: Array  # [P]
    clicked: Array  # [C]
    longest: int = static()  # of the histories

    def map[Answer](self, answer: Callable[[Observation, Array], Answer], history_length: int) -> Answer:
        """Applies `answer` to a few users' observations and whole histories [b, longest] at a time."""

        def block(places: Array) -> Answer:
            bounds = self.clicked, rows(self.start, places), rows(self.end, places)
            observation = Observation(rows(self.user, places), latest(*bounds, history_length))
            return answer(observation, latest(*bounds, self.longest))

        count = len(self.user)
        size = min(SLOTS, count)
        found = jax.lax.map(block, jnp.arange(-(-count // size) * size).reshape(-1, size))
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], found)


class Exam(NamedTuple):
    """Questions, with the clicks that followed."""

    questions: Questions
    truth: sparse.csr_array  # [P, N] bool. A user with an empty row is not scored

    def marks(self, slates: np.ndarray) -> dict[str, np.ndarray]:
        """Each scored user's NDCG and recall for `slates` [P, K], best first."""
        wanted, size = np.diff(self.truth.indptr), slates.shape[1]
        cells = np.repeat(np.arange(len(wanted)), size), np.asarray(slates).ravel()
        hits, wanted = self.truth[cells].reshape(-1, size)[wanted > 0], wanted[wanted > 0]
        gains = 1 / np.log2(np.arange(size) + 2)
        ideal = np.cumsum(gains)[np.minimum(wanted, size) - 1]
        return {"ndcg": hits @ gains / ideal, "recall": hits.sum(1) / wanted}

    def figures(self, slates: np.ndarray) -> dict[str, float]:
        """The means of `marks`."""
        return {name: float(x.mean()) if len(x) else np.nan for name, x in self.marks(slates).items()}


class RealClicks(NamedTuple):
    """Two exams of the same shapes: one to report, and one to pick checkpoints and settings on."""

    held_out: Exam
    validation: Exam

    @classmethod
    def of(cls, events: Events, items: int) -> Self | None:
        """None if no user has clicks both in the training rows and after them."""
        before = events.clicks_before()
        start, held_out, end = (before[rows] for rows in (events.start, events.held_out, events.end))
        users = np.flatnonzero((start < held_out) & (held_out < end)).astype(np.int32)
        if not len(users):
            return None
        most = int(np.clip(MOST_SCORES // items, FEWEST_USERS, MOST_USERS))
        users = np.sort(np.random.default_rng(0).permutation(users)[:most])

        # Only these users' clicks go to the device, end to end.
        clicked = events.item[events.click][events.between(start[users], end[users])]
        counts = (end - start)[users]
        first = (np.cumsum(counts) - counts).astype(np.int32)
        longest = int((held_out - start)[users].max())

        def exam(split: np.ndarray, stop: np.ndarray) -> Exam:
            known, last = (first + (before[rows] - start)[users] for rows in (split, stop))
            last = np.where(known > first, last, known)
            cells = np.repeat(np.arange(len(users)), last - known), clicked[events.between(known, last)]
            truth = sparse.csr_array((np.ones(len(cells[0]), bool), cells), (len(users), items))
            return Exam(Questions(users, first, known, clicked, longest), truth)  # type: ignore[arg-type]

        return cls(exam(events.held_out, events.end), exam(events.validation, events.held_out))

    def figures(self, held_out: np.ndarray, validation: np.ndarray) -> dict[str, float]:
        """The columns of a results table, from a policy's slates for each exam."""
        return self.held_out.figures(held_out) | {
            "validation_ndcg": self.validation.figures(validation)["ndcg"]
        }


def answers(agent: Agent, policy: object, catalogue: Catalogue, questions: Questions) -> Array:
    """[P, K] a policy's slates, as it would serve them at the start of a session."""

    def answer(observation: Observation, seen: Array) -> Array:
        observation = observation._replace(carry=agent.initial_carry(catalogue, len(seen)))
        return agent.recommend(policy, catalogue, observation, min(K, len(catalogue.items)), seen)[0]

    return questions.map(answer, catalogue.history_length)
