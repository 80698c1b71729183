"""The two recommenders that every real figure stands beside. Both only count the training rows' clicks."""

import numpy as np
from scipy import linalg, sparse

from jaxrec.data.events import Events
from jaxrec.evaluation.real import Exam, K

EASE_RIDGE, EASE_FADING = 500.0, 0.9  # each later click makes an earlier one count this much less
EASE_ITEMS = 5000  # its matrix is dense, so in a larger catalogue it ranks only the most clicked
BLOCK = 1024


def counting_slates(events: Events, exam: Exam) -> dict[str, np.ndarray]:
    """[P, K] the slates of `popular`, and of `ease` (Steck, 2019) with recent clicks weighing more."""
    rows, items = events.training_clicks(), exam.truth.shape[1]
    cells = events.users()[rows], events.item[rows]
    clicks = sparse.csr_array((np.ones(len(rows), np.float32), cells), (len(events.start), items))
    counts = clicks.sum(0)
    by_clicks = np.argsort(-counts, kind="stable")
    # Even the longest history leaves K of these.
    listed = by_clicks[: max(EASE_ITEMS, exam.questions.longest + K)]
    weights = ease_weights((clicks > 0).astype(np.float32)[:, listed[:EASE_ITEMS]])

    slates: dict[str, list[np.ndarray]] = {"popular": [], "ease": []}
    histories = _histories(events, exam)[:, listed]
    for start in range(0, histories.shape[0], BLOCK):
        history = histories[start : start + BLOCK].toarray()
        ease = np.pad(history[:, :EASE_ITEMS] @ weights, ((0, 0), (0, len(listed) - len(weights))))
        for name, scores in (("popular", -np.arange(len(listed))), ("ease", ease)):
            slates[name].append(listed[_best(np.where(history > 0, -np.inf, scores))])
    return {name: np.concatenate(blocks) for name, blocks in slates.items()}


def ease_weights(clicks: sparse.csr_array) -> np.ndarray:
    """[N, N] the ridge regression of each column of `clicks` [U, N] on all the others."""
    identity = np.eye(clicks.shape[1], dtype=np.float32)
    inverse = linalg.inv((clicks.T @ clicks).toarray() + EASE_RIDGE * identity, assume_a="pos")
    return identity - inverse / np.diag(inverse)


def _histories(events: Events, exam: Exam) -> sparse.csr_array:
    """[P, N] above 0 for each earlier click, and larger for the more recent."""
    asked = exam.questions
    start, end = np.asarray(asked.start), np.asarray(asked.end)
    places, user = events.between(start, end), np.repeat(np.arange(len(start)), end - start)
    weights = np.maximum(EASE_FADING ** (end[user] - 1 - places), 1e-12).astype(np.float32)
    return sparse.csr_array((weights, (user, asked.clicked[places])), exam.truth.shape)


def _best(scores: np.ndarray) -> np.ndarray:
    """The columns of each row's K highest scores, best first."""
    count = min(K, scores.shape[1])
    top = np.argpartition(-scores, count - 1)[:, :count]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), kind="stable"), 1)
