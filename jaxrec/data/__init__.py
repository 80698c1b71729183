"""Interaction logs in, arrays out. Everything here runs on the host."""

lazy from jaxrec.data.dataset import Dataset
lazy from jaxrec.data.load import load_dataset
lazy from jaxrec.data.settings import DataSettings

__all__ = ["DataSettings", "Dataset", "load_dataset"]
