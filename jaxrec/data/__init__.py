"""Interaction logs in, arrays out. Everything here runs on the host."""

from jaxrec.data.dataset import Dataset
from jaxrec.data.load import load_dataset
from jaxrec.data.settings import DataSettings

__all__ = ["DataSettings", "Dataset", "load_dataset"]
