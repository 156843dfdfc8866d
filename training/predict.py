"""The `predict` command. It needs no Lightning, which keeps its start quick."""

import logging
from pathlib import Path

import torch

from muntin.files.checkpoints import read_checkpoint
from muntin.files.errors import InputError, require
from muntin.files.pictures import find_files
from muntin.training.hardware import keep_freed_memory
from muntin.training.kinds import kind_of
from muntin.training.run import out_folder

log = logging.getLogger(__name__)


def predict(
    ckpt_path: str, input: str, out: str | None = None, regressor_path: str | None = None, device: str | None = None
) -> Path:
    """Read pictures with a checkpoint, and write `predictions.csv`.

    Args:
        ckpt_path: The checkpoint.
        input: A picture, or a folder with pictures at any depth. For a window model, each shows one window.
        out: The folder to write to; by default a new one under runs/.
        regressor_path: A stage-2 regressor, which then gives the geometry.
        device: Such as cpu or cuda:1; by default a GPU if there is one.
    """
    source, folder = Path(input), out_folder(out, "predict")
    require(source.exists(), f"{source}: no such file or folder")
    files, base = (find_files(source), source) if source.is_dir() else ([source], source.parent)
    require(files, f"{source}: no pictures here")
    checkpoint = read_checkpoint(ckpt_path)
    kind = kind_of(checkpoint)
    reader = kind.load(checkpoint, ckpt_path, regressor_path)
    try:
        reader.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"--device {device}: {str(error).splitlines()[0]}") from None
    keep_freed_memory()
    written: Path = kind.predict(reader, files, base, folder)
    log.info("Trained on %s\nWrote %s (%d pictures)", checkpoint["muntin"]["trained_on"], written, len(files))
    return written
