"""The one exception that commands turn into a message in place of a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user supplied is wrong. The message is one line that says what to do."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A "Did you mean ...?" clause for the end of a message, empty when nothing is close."""
    spellings = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), spellings, n=1, cutoff=0.5)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
