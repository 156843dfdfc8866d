"""Options that commands share."""

import math
import re

from muntin.files.errors import require


def numbers(given: list[float] | str | None, option: str, count: int | None = None) -> list[float] | None:
    """An option such as 0,30,60,90."""
    if given is None:
        return None
    try:
        found = [float(word) for word in (re.split(r"[,;\s]+", given.strip()) if isinstance(given, str) else given)]
    except ValueError:
        found = []
    fine = found and all(map(math.isfinite, found)) and count in (None, len(found))
    require(fine, f"--{option} {given}: give {count or 'some'} numbers with commas between them")
    return found
