"""What an agent may know of a RecoGym world: an organic training log, and item features made from it."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from jaxrec.envs.protocol import Catalogue
from jaxrec.envs.recogym.dynamics import HISTORY_LENGTH, Dynamics
from jaxrec.envs.recogym.events import stream_events
from jaxrec.envs.recogym.settings import RecoGymSettings
from jaxrec.features.matrices import count_matrix, histories_at, top_eigenvectors

ITEM_FEATURES = 50
TRAINING_STREAM = 2**32 - 1  # folded into the world's seed, so that no log or run shares these users


def training_histories(dynamics: Dynamics) -> np.ndarray:
    """[U, H] the last views of each user of the training log.

    Its users move between states at the default rates, so that runs with other rates can share it.
    """
    settings = dynamics.settings
    rates = {name: getattr(RecoGymSettings, name) for name in settings.kinds() if name.startswith("prob_")}
    key = jax.random.fold_in(jax.random.key(settings.random_seed), TRAINING_STREAM)
    histories = []
    for events in stream_events(
        dynamics._replace(settings=settings.replace(**rates)), settings.training_users, None, key
    ):
        user, item = np.asarray(events.user[events.organic]), np.asarray(events.item[events.organic])
        _, first, views = np.unique(user, return_index=True, return_counts=True)
        histories.append(histories_at(item, first, first + views, HISTORY_LENGTH))
    return np.concatenate(histories)


def build_catalogue(histories: np.ndarray, items: int) -> Catalogue:
    counts = count_matrix(histories, items)
    return catalogue_of(_embed(counts), counts.sum(0))


def catalogue_of(features: np.ndarray, views: np.ndarray) -> Catalogue:
    return Catalogue(
        items=jnp.asarray(features.astype(np.float32)),
        users=jnp.asarray(np.zeros((1, 1), np.float32)),
        popularity=jnp.asarray(views.astype(np.float32)),
        slate_size=1,
        history_length=HISTORY_LENGTH,
    )


def _embed(counts: scipy.sparse.csr_array) -> np.ndarray:
    """[N, F] a spectral embedding of the graph that joins items viewed by the same user."""
    seen = counts.sign()
    # A user who has seen many items has drifted far, so each of their pairs says less.
    together = seen.T @ scipy.sparse.diags_array(1 / seen.sum(1)) @ seen
    together -= scipy.sparse.diags_array(together.diagonal())
    scale = scipy.sparse.diags_array((together.sum(1) + 1) ** -0.5)
    vectors = top_eigenvectors(scale @ together @ scale, min(ITEM_FEATURES, counts.shape[1]))
    return (vectors - vectors.mean(0)) / np.maximum(vectors.std(0), 1e-6)
