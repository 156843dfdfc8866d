"""What the commands do for each kind of checkpoint."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from muntin.files.checkpoints import Checkpoint
from muntin.files.errors import require

KINDS = {kind: f"muntin.training.{kind}" for kind in ("windows", "boxes", "classes", "masks")}


@dataclass(frozen=True)
class Job:
    """One `predict`: the pictures' paths below `base`, where to write, and the options that only some kinds take."""

    base: Path
    names: list[str]
    folder: Path
    maps: bool = False
    buildings: str | None = None
    exact: bool = False


def kind_of(checkpoint: Checkpoint) -> ModuleType:
    """The module with this checkpoint's `load`, `predict`, `report`, `metadata` and the `OPTIONS` that it takes."""
    kind = checkpoint["muntin"]["kind"]
    require(kind in KINDS, f"a checkpoint of kind {kind!r} needs a newer Muntin")
    return import_module(KINDS[kind])
