import dataclasses

import numpy as np
import pandas as pd
import pytest

from jaxrec.data import load_dataset


@pytest.fixture
def log():
    """240 ratings in shuffled order, each on a day of its own: 12 users who each rate all of 20 items."""
    rng = np.random.default_rng(0)
    pair = rng.permutation(240)
    return pd.DataFrame(
        {
            "user_id": [f"{user:03}" for user in pair // 20],
            "item_id": [f"i{item}" for item in pair % 20],
            "rating": rng.choice([1.0, 2.5, 3.5, 4.0, 4.5], 240),
            "timestamp": 1_600_000_000 + 86_400 * rng.permutation(240),
        }
    )


@pytest.fixture
def assert_is_the_log(log):
    """Checks that a data set equals that of the clean `log` in all but how it was written."""

    def check(data):
        expected = load_dataset(log)
        for field in dataclasses.fields(data):
            if field.name not in ("name", "notes", "rated"):
                np.testing.assert_equal(getattr(data, field.name), getattr(expected, field.name), field.name)

    return check
