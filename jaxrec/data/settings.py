"""The `data.*` settings."""

from jaxrec.core.settings import Settings, setting


class DataSettings(Settings):
    min_interactions: int = setting(10, "Rows that every user and every item must keep", low=1)
    slate_size: int = setting(6, "Items shown together", low=1)
    rating_threshold: float = setting(4.0, "The lowest rating that counts as a click")
    click_values: tuple[str, ...] = setting((), "In a label column of event names, those that are clicks")
    negatives: int = setting(1, "Unclicked items sampled for each row of a log of positives", low=1, high=100)
    seed: int = setting(0, "Seed of the sampled negatives and of the demo log", low=0)
    date_order: str = setting(
        "auto", "How to read a date like 01/02/2024", choices=("auto", "day-first", "month-first")
    )
    encoding: str = setting("utf-8", "Encoding of CSV and TSV files", choices=("utf-8", "utf-16", "latin-1"))
    url: str = setting("", "Where to download a named data set from, if not from its makers")
    checksum: str = setting("", "That download's checksum, if not the makers': md5:..., sha256:... or none")
