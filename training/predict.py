"""The `predict` command. It needs no Lightning, which keeps its start quick."""

import copy
import logging
from pathlib import Path

import torch

from muntin.files.checkpoints import read_checkpoint
from muntin.files.errors import require
from muntin.files.folders import out_folder
from muntin.files.masks import holds_predictions
from muntin.files.picture_labels import picture_names
from muntin.files.words import counted
from muntin.networks.frozen import frozen
from muntin.networks.hardware import find_devices, keep_freed_memory
from muntin.training.kinds import Job, kind_of

log = logging.getLogger(__name__)

PICTURES = ("maps", "masks", "objects", "overlays")
"""The folders of pictures that it writes, and so never reads."""


def predict(
    ckpt_path: str,
    input: str,
    out: str | None = None,
    device: str | None = None,
    maps: bool = False,
    buildings: str | None = None,
    exact: bool = False,
    regressor_path: str | None = None,
) -> Path:
    """Read pictures with a checkpoint, and write `predictions.csv` or, for segmentation, `masks/`.

    Args:
        ckpt_path: The checkpoint.
        input: A picture, or a folder with pictures at any depth. For a window model, each shows one window.
        out: The folder to write to; by default a new one under runs/.
        device: Such as cpu or cuda:1; `cuda:0,cuda:1` or `all` shares the pictures out. By default a GPU, if any.
        maps: For a classifier, also write each picture's class activation map to maps/.
        buildings: For a classifier, also write one answer for each building to buildings.csv. Give a table with
            `file` and `building`, or `folders` if each folder holds one building.
        exact: For a classifier, always compute in float32, and not in 8 bits or bf16 where those are faster.
        regressor_path: For a window model, a stage-2 regressor, which then gives the geometry.
    """
    source, folder = Path(input).expanduser(), out_folder(out, "predict")
    require(source.exists(), f"{source}: no such file or folder")
    base, names = (source, _photos(source, folder)) if source.is_dir() else (source.parent, [source.name])
    job, devices = Job(base, names, folder, maps, buildings, exact), find_devices(device)
    checkpoint = read_checkpoint(ckpt_path)
    kind, trained_on = kind_of(checkpoint), checkpoint["muntin"]["trained_on"]
    for option in ("maps", "buildings"):
        require(option in kind.OPTIONS or not getattr(job, option), f"{ckpt_path}: --{option} is for classifiers")
    reader: torch.nn.Module = frozen(kind.load(checkpoint, ckpt_path, regressor_path))
    del checkpoint
    keep_freed_memory()
    readers = [(copy.deepcopy(reader) if len(devices) > 1 else reader).to(place) for place in devices]
    written: list[Path] = kind.predict(readers, job)
    log.info("Trained on %s\nWrote %s (%s)", trained_on, ", ".join(map(str, written)), counted(len(names), "picture"))
    return written[0]


def _photos(source: Path, out: Path) -> list[str]:
    """The pictures below `source`, without those that this or an earlier `predict` writes."""
    earlier = (path.parent for path in source.glob("**/labelmap.txt") if holds_predictions(path.parent))
    return picture_names(source, *(folder / name for folder in (out, *earlier) for name in PICTURES))
