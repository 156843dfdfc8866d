"""The options of `facade` that shape its work."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from muntin.facade.boxes import GivenBoxes
from muntin.facade.describe import Grouping

STOREY = 3.3


@dataclass(frozen=True)
class Settings:
    folder: Path
    formats: Sequence[str] = ("glb",)
    given: GivenBoxes = field(default_factory=lambda: GivenBoxes(None))
    group: Grouping = True
    corners: np.ndarray | None = None
    width: float | None = None
    height: float | None = None
    storey_height: float = STOREY
    up: Literal["y", "z"] | None = None
    unit: float | None = None
