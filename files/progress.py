"""Progress bars."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, doing: str | None, total: int | None = None, scale: int = 1) -> Any:
    """A bar for work that lasts over a second, unless `doing` is None. A log file gets an update every ten seconds."""
    delay, interval = (1, 0.1) if sys.stderr.isatty() else (10, 10)
    options = {"delay": delay, "mininterval": interval, "unit_scale": scale > 1 and scale}
    return tqdm(items, doing, total, leave=False, disable=not doing, **options)
