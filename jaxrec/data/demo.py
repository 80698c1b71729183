"""A generated log in which tastes differ, so that a personal slate clearly beats any fixed one."""

import numpy as np
import pandas as pd

USERS, ITEMS = 1000, 400
GENRES = np.array(["Action", "Comedy", "Crime", "Documentary", "Drama", "Fantasy", "Horror", "Romance"])
ADJECTIVES = (
    "Amber Broken Crimson Distant Electric Frozen Golden Hidden Iron Last Lonely Midnight Northern Paper "
    "Quiet Restless Silver Stolen Velvet Wild"
)
NOUNS = (
    "Bridge Canyon Circus Compass Empire Garden Harbour Horizon Island Lantern Letter Mirror Orchard River "
    "Signal Station Summer Tower Voyage Witness"
)


def demo_tables(seed: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The log, the users and the items."""
    rng = np.random.default_rng(seed)
    genre = rng.permutation(ITEMS) % len(GENRES)  # [N]
    quality = rng.normal(0, 0.5, ITEMS)
    log_popularity = 0.6 * quality + rng.normal(0, 0.6, ITEMS)

    # Everyone loves one genre and likes a second. Age hints at the first, but only the history tells.
    ranks = rng.permuted(np.tile(np.arange(len(GENRES)), (USERS, 1)), axis=1)  # [U, genres]
    taste = np.select([ranks == 0, ranks == 1], [3.3, 2.3], -0.2)[:, genre]  # [U, N]
    age = np.round(22 + 4 * ranks.argmin(axis=1) + rng.normal(0, 8, USERS)).clip(16, 80).astype(int)
    logit = -1.3 + taste + quality + rng.normal(0, 0.25, (USERS, 1))

    # Famous items and those to a user's taste are shown more often, and none is shown twice.
    exposure = log_popularity + 0.15 * taste + rng.gumbel(size=(USERS, ITEMS))
    shown = exposure.argsort(axis=1).argsort(axis=1) >= ITEMS - rng.integers(50, 151, (USERS, 1))
    user, item = np.nonzero(shown)
    log = pd.DataFrame(
        {
            "user": user + 1,
            "item": item + 1,
            "time": 1_700_000_000 + rng.integers(365 * 86_400, size=len(user)),
            "click": rng.logistic(size=len(user)) < logit[user, item],
        }
    )
    titles = [f"The {adjective} {noun}" for adjective in ADJECTIVES.split() for noun in NOUNS.split()]
    users = {"user": np.arange(USERS) + 1, "age": age, "device": rng.choice(["phone", "laptop", "tv"], USERS)}
    items = {
        "item": np.arange(ITEMS) + 1,
        "title": rng.permutation(titles),
        "genre": GENRES[genre],
        "year": rng.integers(1970, 2025, ITEMS),
    }
    return log, pd.DataFrame(users), pd.DataFrame(items)
