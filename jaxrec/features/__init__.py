"""Descriptions of a user made from their views: counts, SVD, fuzzy clusters and sublinear coding."""

from jaxrec.features.clustering import FuzzyClusters
from jaxrec.features.expectation import max_mean, min_max_loss
from jaxrec.features.linear import SVD, Counts, Feature
from jaxrec.features.named import FEATURE_NAMES, fit_features
from jaxrec.features.sublinear import EntiretyPlan, SubLinEmb

__all__ = [
    "FEATURE_NAMES",
    "SVD",
    "Counts",
    "EntiretyPlan",
    "Feature",
    "FuzzyClusters",
    "SubLinEmb",
    "fit_features",
    "max_mean",
    "min_max_loss",
]
