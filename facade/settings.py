"""The options of `facade` that shape its work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from muntin.facade.boxes import GivenBoxes
from muntin.facade.describe import Grouping


@dataclass(frozen=True)
class Settings:
    folder: Path
    formats: Sequence[str]
    given: GivenBoxes
    group: Grouping
    corners: np.ndarray | None
    width: float | None
    height: float | None
    storey_height: float
    up: Literal["y", "z"] | None
    unit: float | None
