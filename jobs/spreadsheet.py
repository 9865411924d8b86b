"""Users' text in files that a spreadsheet may open."""

import re

FORMULA_START = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


def inert(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would run it as a formula."""
    return FORMULA_START.sub("'", text)
