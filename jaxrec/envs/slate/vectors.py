"""Starting vectors for items: an SVD of which clicks follow each other in the training rows."""

import numpy as np
from scipy import sparse
lazy from sklearn.linear_model import Ridge
lazy from sklearn.utils.extmath import randomized_svd

from jaxrec.data.events import Events

WIDTH = 64
WINDOW, FADING = 10, 0.8  # clicks up to so far apart count as neighbours, by this much less for each step
MOST_CLICKS = 4_000_000  # of a larger log, every user's latest clicks are enough
PRIOR_COUNT = 20  # damps the pairs of items with few neighbours
RARE = 5  # an item with this many clicks gets half of its vector from its metadata


def item_vectors(events: Events, metadata: np.ndarray) -> np.ndarray:
    """[N, WIDTH] with a variance of 1 overall. The first column is log popularity. `metadata` is [N, any]."""
    rows, items = events.training_clicks(), len(metadata)
    clicks = np.bincount(events.item[rows], minlength=items)
    users = events.users()[rows]
    age = (events.held_out[users] - rows) / (events.held_out - events.start)[users]
    recent = age <= MOST_CLICKS / max(len(rows), 1)

    factors = _factors(_neighbours(users[recent], events.item[rows[recent]], items))
    if metadata.size and clicks.any():
        weight = clicks / (clicks + RARE)
        guessed = (
            Ridge().fit(metadata, factors, sample_weight=weight).predict(metadata).reshape(factors.shape)
        )
        factors = weight[:, None] * factors + (1 - weight[:, None]) * guessed
    parts = [(x - x.mean(0)) / ((x - x.mean(0)).std() + 1e-6) for x in (np.log1p(clicks)[:, None], factors)]
    return np.pad(np.hstack(parts), ((0, 0), (0, WIDTH - 1 - factors.shape[1]))).astype(np.float32)


def _neighbours(user: np.ndarray, item: np.ndarray, items: int) -> sparse.csr_array:
    """[N, N] how often and how closely one user clicked both items."""
    counts = sparse.csr_array((items, items), dtype=np.float32)
    for lag in range(1, WINDOW + 1):
        same = np.flatnonzero(user[lag:] == user[:-lag])
        weights = np.full(len(same), FADING**lag, np.float32)
        counts += sparse.csr_array((weights, (item[same], item[same + lag])), (items, items))
    return (counts + counts.T).sqrt()


def _factors(neighbours: sparse.csr_array) -> np.ndarray:
    """[N, at most WIDTH - 1]. Lengths are nearly evened out, so that rare items have a say too."""
    damping = sparse.diags_array((neighbours.sum(0) + PRIOR_COUNT) ** -0.5, dtype=np.float32)
    _, strengths, directions = randomized_svd(
        damping @ neighbours @ damping, WIDTH - 1, n_iter=4, random_state=0
    )
    factors = directions.T * strengths**0.5
    lengths = np.linalg.norm(factors, axis=1, keepdims=True)
    return factors / (lengths + 0.3 * lengths.mean() + 1e-12)
