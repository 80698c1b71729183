"""Text for the values of settings, and names for settings and environments."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jaxrec.evaluation.results import shared_values

NAMES = ("name", "env", "agent")  # columns whose value reads well without its key
DIGITS, ALL_DIGITS = 6, 17
MOST_NAMES_LISTED = 3


def setting_text(value: Any, digits: int = DIGITS) -> str:
    """A setting's value as it would be typed; nothing for one that does not apply."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(setting_text(part, digits) for part in value)}]"
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return str(value).lower()
    if pd.api.types.is_float(value):
        return str(int(value)) if value.is_integer() and abs(value) < 1e12 else f"{value:.{digits}g}"
    return str(value).encode(errors="replace").decode()  # a folder's name need not be valid UTF-8


def setting_texts(values: Iterable[Any]) -> list[str]:
    """`setting_text` of each value, with enough digits that different numbers look different."""
    values = list(values)
    numbers = {value for value in values if pd.api.types.is_float(value) and pd.notna(value)}
    digits = DIGITS
    while len({setting_text(number, digits) for number in numbers}) < len(numbers):
        digits += 1
    return [setting_text(value, digits) for value in values]


def group_labels(columns: pd.DataFrame, group: pd.Series) -> pd.Series:
    """Names each group by the values that all its rows share, as in "name, key=value"."""
    shared = shared_values(columns, group)
    texts = pd.DataFrame({key: setting_texts(values) for key, values in shared.items()}, index=shared.index)
    return texts.apply(_label, axis=1)


def listed(names: Sequence[str]) -> str:
    """Such as "a + b", or "a + 7 more"."""
    return " + ".join(names) if len(names) <= MOST_NAMES_LISTED else f"{names[0]} + {len(names) - 1} more"


def distinct(labels: Iterable[str]) -> list[str]:
    """Numbers repeats, as in "run", "run (2)", so that two things are never merged by their name."""
    taken: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for label in labels:
        free = label
        while free in taken:
            copies[label] += 1
            free = f"{label} ({copies[label] + 1})"
        taken[free] = None
    return list(taken)


def _label(texts: Mapping[str, str]) -> str:
    return ", ".join(
        text if key in NAMES else f"{key.removeprefix('agent.')}={text}"
        for key, text in texts.items()
        if text
    )
