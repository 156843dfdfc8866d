"""What the commands do for each kind of checkpoint."""

from collections import Counter
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path, PurePosixPath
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

    def stems(self) -> dict[str, str]:
        """What each picture's outputs are called: its path without the suffix, unless a.jpg lies beside a.png."""
        bare = {name: str(PurePosixPath(name).with_suffix("")) for name in self.names}
        counts = Counter(stem.lower() for stem in bare.values())
        return {name: name if counts[stem.lower()] > 1 else stem for name, stem in bare.items()}


def kind_of(checkpoint: Checkpoint) -> ModuleType:
    """The module with this checkpoint's `load`, `predict`, `report`, `metadata` and the `OPTIONS` that it takes."""
    kind = checkpoint["muntin"]["kind"]
    require(kind in KINDS, f"a checkpoint of kind {kind!r} needs a newer Muntin")
    return import_module(KINDS[kind])
