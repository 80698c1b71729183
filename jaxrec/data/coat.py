"""Reads the completed Coat ratings that the `coat` world pays."""

import numpy as np

from jaxrec.core.errors import UserError
from jaxrec.core.files import user_path
from jaxrec.data.named import NamedSet, fetch

FILE = "coat_pseudoGT_ratingM.ascii"
COAT = NamedSet(
    f"https://raw.githubusercontent.com/BetsyHJ/RL4Rec/f198f7d/data/{FILE}",
    "sha256:fee71820f155a3f43ab50858734a23102c8328cf9bd0e586ed5a7db2fb084223",
    "CC BY-NC 4.0, as far as is known: no commercial use",
    'T. Schnabel et al., "Recommendations as Treatments", ICML 2016; completed by J. Huang et al., '
    '"Keeping Dataset Biases out of the Simulation", RecSys 2020',
)


def completed_ratings(given: str, shape: tuple[int, int]) -> np.ndarray:
    """[users, items] from the file or folder `given`, or else from a download."""
    path = (
        user_path(given) if given else fetch("coat", COAT, f"Or download {FILE} yourself, and set env.path.")
    )
    path = path / FILE if path.is_dir() else path
    try:
        ratings = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path} as ratings with spaces between them: {error}") from error
    if ratings.shape != shape or not ((ratings >= 1) & (ratings <= 5)).all():
        raise UserError(
            f"{path} must hold a rating from 1 to 5 for each of {shape[0]} users and {shape[1]} items, "
            f"as {FILE} does. Coat's train.ascii and test.ascii have gaps."
        )
    return ratings
