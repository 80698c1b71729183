"""The `data.*` settings."""

import io

from jaxrec.core.errors import UserError
from jaxrec.core.settings import Settings, setting


class DataSettings(Settings):
    min_interactions: int = setting(10, "Rows that every user and every item must keep", low=1)
    slate_size: int = setting(6, "Items shown together", low=1)
    holdout: float = setting(
        0.2, "The last share of each user's rows, which is only scored; 0 learns from all", low=0, high=0.5
    )
    rating_threshold: float = setting(4.0, "The lowest rating that counts as a click")
    label_rule: str = setting(
        "auto",
        "Whether a numeric label is a click from data.rating_threshold on, or above 0",
        choices=("auto", "threshold", "above-zero"),
    )
    click_values: tuple[str, ...] = setting((), "In a label column of event names, those that are clicks")
    missing_ids: tuple[str, ...] = setting((), "Texts such as NULL that stand for no user or no item")
    negatives: int = setting(1, "Unclicked items sampled for each row of a log of positives", low=1, high=100)
    seed: int = setting(0, "Seed of the sampled negatives and of the demo log", low=0)
    date_order: str = setting(
        "auto", "How to read a date like 01/02/24", choices=("auto", "day-first", "month-first", "year-first")
    )
    encoding: str = setting(
        "utf-8", "Encoding of CSV and TSV files: any of Python's, such as cp1252 or utf-16"
    )
    url: str = setting("", "Where to download a named data set from, if not from its makers")
    checksum: str = setting("", "That download's checksum, if not the makers': md5:..., sha256:... or none")

    def check(self) -> None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError) as error:
            raise UserError(
                f"data.encoding must name a text encoding, such as utf-8 or cp1252, not {self.encoding!r}."
            ) from error
