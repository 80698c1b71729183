"""How well a response model predicts held-out rows, beside a baseline that only counts."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit
lazy from sklearn.metrics import log_loss, roc_auc_score

from jaxrec.data.dataset import Dataset

PRIOR_IMPRESSIONS = 10
CALIBRATION_BINS = 10


class Rates(NamedTuple):
    """An item's rate of each behaviour plus a user's usual excess over it."""

    user: np.ndarray  # [U, A]
    item: np.ndarray  # [N, A]

    def as_biases(self) -> tuple[np.ndarray, np.ndarray]:
        """The same model in logits, as nearly as a sum allows."""
        mean = self.item.mean(0)
        user, item, centre = (logit(x.clip(1e-4, 1 - 1e-4)) for x in (mean + self.user, self.item, mean))
        return (user - centre).clip(-3, 3).astype(np.float32), item.astype(np.float32)


def rate_baseline(data: Dataset, chosen: np.ndarray) -> Rates:
    """Counts the rows in `chosen` [R], shrinking each rate towards the overall one."""
    items = data.slate[chosen].ravel()
    users = np.repeat(data.user[chosen], data.slate.shape[1])
    labels = data.labels[chosen].reshape(len(items), len(data.behaviours))

    def shrunk_mean(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
        sums = np.stack([np.bincount(groups, column, count) for column in values.T], 1)
        return sums / (np.bincount(groups, minlength=count)[:, None] + PRIOR_IMPRESSIONS)

    overall = labels.mean(0)
    item = overall + shrunk_mean(items, labels - overall, len(data.item_ids))
    return Rates(shrunk_mean(users, labels - item[items], len(data.user_ids)), item)


def score(data: Dataset, logits: np.ndarray, scored: np.ndarray, places: np.ndarray) -> dict[str, Any]:
    """Scores `logits` [r, K, A] of the r rows in `scored` [R], at `places` [r, K].

    The click's figures stand at the top level too.
    """
    rates = rate_baseline(data, ~scored)
    baseline = (rates.item[data.slate[scored]] + rates.user[data.user[scored], None])[places]
    labels, logits = data.labels[scored][places], logits[places]
    behaviours = {
        name: _figures(labels[:, a], expit(logits[:, a]))
        | _figures(labels[:, a], baseline[:, a], prefix="baseline_")
        | {"rate": float(labels[:, a].mean()) if len(labels) else None}
        for a, name in enumerate(data.behaviours)
    }
    return behaviours[data.behaviours[0]] | {"behaviours": behaviours}


def _figures(labels: np.ndarray, predicted: np.ndarray, prefix: str = "") -> dict[str, float | None]:
    if not len(labels):
        return {f"{prefix}{name}": None for name in ("auc", "log_loss", "calibration_error")}
    chances = predicted.astype(float).clip(1e-4, 1 - 1e-4)
    bins = np.array_split((chances - labels)[np.argsort(chances)], CALIBRATION_BINS)
    return {
        f"{prefix}auc": float(roc_auc_score(labels, predicted)) if 0 < labels.mean() < 1 else None,
        f"{prefix}log_loss": float(log_loss(labels, chances, labels=[False, True])),
        f"{prefix}calibration_error": float(sum(abs(errors.sum()) for errors in bins) / len(labels)),
    }
