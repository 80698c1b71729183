"""Keeping a spreadsheet from running the text of a CSV cell as a formula.

Such text is written with an apostrophe before it, which reading takes off again. Text that already has
apostrophes there gets one more, so that every text comes back as it was.
"""

import pyarrow as pa
import pyarrow.compute as pc

FORMULA = r"'*\s*[=+\-@]"


def escaped[Text: (pa.Array, pa.ChunkedArray)](text: Text) -> Text:
    return pc.replace_substring_regex(text, f"^({FORMULA})", r"'\1", max_replacements=1)


def unescaped[Text: (pa.Array, pa.ChunkedArray)](text: Text) -> Text:
    if not pc.any(pc.starts_with(text, "'")).as_py():  # far quicker than the pattern
        return text
    return pc.replace_substring_regex(text, f"^'({FORMULA})", r"\1", max_replacements=1)
