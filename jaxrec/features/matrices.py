"""Histories as host arrays and sparse matrices, for fitting."""

import numpy as np
import scipy  # which loads `sparse` on first use, so that only fitting pays for it

from jaxrec.core.experience import PADDING


def histories_at(views: np.ndarray, start: np.ndarray, stop: np.ndarray, length: int) -> np.ndarray:
    """[B, length] the end of each `views[start:stop]`, padded on the left."""
    padded = np.concatenate([np.full(length, PADDING), views]).astype(np.int32)
    histories = np.lib.stride_tricks.sliding_window_view(padded, length)[stop]
    histories[np.arange(length) < (length - (stop - start))[:, None]] = PADDING
    return histories


def count_matrix(histories: np.ndarray, items: int) -> scipy.sparse.csr_array:
    """[U, N] how often each user viewed each item."""
    user, position = np.nonzero(histories != PADDING)
    views = (np.ones(len(user)), (user, histories[user, position]))
    return scipy.sparse.csr_array(views, shape=(len(histories), items))


def top_eigenvectors(matrix: scipy.sparse.sparray, count: int) -> np.ndarray:
    """[N, count] eigenvectors of a symmetric matrix, from the largest eigenvalue down."""
    size = matrix.shape[0]
    # The iterative solver needs room to work in, and a matrix of more than `count` distinct directions.
    used = np.flatnonzero(abs(matrix).sum(1))
    if len(used) > 4 * count:
        start = np.random.default_rng(0).normal(size=size)
        return scipy.sparse.linalg.eigsh(matrix, count, which="LA", v0=start)[1][:, ::-1]
    vectors = np.zeros((size, count))
    dense = np.linalg.eigh(matrix.tocsr()[used][:, used].toarray())[1][:, ::-1][:, :count]
    vectors[used, : dense.shape[1]] = dense
    return vectors
