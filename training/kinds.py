"""What the commands do for each kind of checkpoint."""

from importlib import import_module
from types import ModuleType

from muntin.files.checkpoints import Checkpoint
from muntin.files.errors import require

KINDS = {"windows": "muntin.training.windows"}


def kind_of(checkpoint: Checkpoint) -> ModuleType:
    """The module with this checkpoint's `load`, `predict`, `report` and `PICTURE_SHAPE`."""
    kind = checkpoint["muntin"]["kind"]
    require(kind in KINDS, f"a checkpoint of kind {kind!r} needs a newer Muntin")
    return import_module(KINDS[kind])
