"""A simulator of any size, for timing. Its users click at random, so it says nothing about learning."""

import functools

import numpy as np

from jaxrec.data import Dataset
from jaxrec.data.events import Events
from jaxrec.envs.slate.response import ModelSettings
from jaxrec.store.simulator import Simulator

USERS, USER_FEATURES, ITEM_FEATURES, SLATE = 6040, 30, 18, 6  # as in MovieLens-1M
ROWS_EACH = 20


@functools.lru_cache(1)
def generated_simulator(items: int = 3260, history: int = 50) -> Simulator:
    random, rows = np.random.default_rng(0), USERS * ROWS_EACH
    slate = random.integers(items, size=(rows, SLATE), dtype=np.int32)
    labels = random.random((rows, SLATE, 1)) < 0.9
    ends = np.pad(labels.sum((1, 2)).cumsum()[:-1], (1, 0)).astype(np.int32)
    data = Dataset(
        name=f"generated, {items} items",
        user_ids=np.arange(USERS).astype(str),
        item_ids=np.arange(items).astype(str),
        titles=np.full(items, ""),
        user_features=random.standard_normal((USERS, USER_FEATURES), np.float32),
        item_features=random.standard_normal((items, ITEM_FEATURES), np.float32),
        behaviours=("click",),
        user=np.arange(rows, dtype=np.int32) // ROWS_EACH,
        slate=slate,
        labels=labels,
        held_out=np.arange(rows) % ROWS_EACH >= 0.8 * ROWS_EACH,
        clicked=slate[labels[..., 0]],
        history_start=ends[::ROWS_EACH].repeat(ROWS_EACH),
        history_end=ends,
        unseen=np.zeros(slate.shape, bool),
        events=Events.of(np.arange(slate.size) // (ROWS_EACH * SLATE), slate.ravel(), labels.ravel(), 0.2),
        rated=False,
        negatives=0,
        interactions=rows * SLATE,
        dropped={},
        notes=(),
    )
    return Simulator.fit(data, ModelSettings(history=history, epochs=0))
