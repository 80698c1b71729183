"""The features that agents start from: metadata and an SVD of the training rows."""

import jax.numpy as jnp
import numpy as np
from scipy import sparse
lazy from sklearn.utils.extmath import randomized_svd

from jaxrec.data.dataset import Dataset
from jaxrec.envs.protocol import Catalogue
from jaxrec.ops.arrays import direction

FEATURES = 32
METADATA = 4  # of an item's features, the most that summarise its metadata
PRIOR_COUNT = 20  # damps the factors of users and items with few rows


def build_catalogue(data: Dataset, history_length: int) -> Catalogue:
    """Items get FEATURES columns, and users their metadata and the direction of their taste."""
    training = ~data.held_out
    items, clicks = data.slate[training].ravel(), data.labels[training, :, 0].ravel()
    users = np.repeat(data.user[training], data.slate.shape[1])
    shape = len(data.user_ids), len(data.item_ids)
    signs = sparse.csr_array((np.where(clicks, 1, -1).astype(np.float32), (users, items)), shape)

    # Dividing by the counts makes a factor say who likes an item, and not how many have seen it.
    by_user, by_item = (
        sparse.diags_array((np.bincount(x, minlength=n) + PRIOR_COUNT) ** -0.5, dtype=np.float32)
        for x, n in zip((users, items), shape, strict=True)
    )
    popularity = np.bincount(items, clicks, shape[1]).astype(np.float32)
    known = [np.log1p(popularity)[:, None]]
    if data.item_features.size:
        centred = data.item_features - data.item_features.mean(0)
        known.append(centred @ randomized_svd(centred, METADATA, random_state=0)[2].T)
    rank = FEATURES - sum(x.shape[1] for x in known)
    factors = by_item @ randomized_svd(by_user @ signs @ by_item, rank, random_state=0)[2].T
    features = np.hstack([factors[:, :1], known[0], factors[:, 1:], *known[1:]])  # most telling first
    features = (features - features.mean(0)) / (features.std(0) + 1e-6)
    features = np.pad(features, ((0, 0), (0, FEATURES - features.shape[1])))
    profiles = np.hstack([data.user_features, direction(signs @ features)])
    return Catalogue(
        items=jnp.asarray(features, jnp.float32),
        users=jnp.asarray(profiles, jnp.float32),
        popularity=jnp.asarray(popularity),
        slate_size=data.slate.shape[1],
        history_length=history_length,
        tastes=True,
    )
