"""Checkpoints: Lightning's file, with a record under the key `muntin` that says how to use it."""

import json
import pickle
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from muntin.files.atomic import replacing, write_bytes
from muntin.files.errors import InputError, require

FORMAT = 1
RECORD = {"kind", "network", "model", "data", "trainer", "trained_on", "data_line", "started_from", "seen"}
SHIPPED = Path(__file__).resolve().parents[1] / "networks" / "weights"
Checkpoint = dict[str, Any]


def read_checkpoint(path: Path | str) -> Checkpoint:
    """Load a checkpoint or a weights file without running any code that it may hold. A bare name is a shipped one."""
    shipped = {found.stem: found for found in SHIPPED.glob("*.safetensors")}
    path = Path(path) if Path(path).is_file() else shipped.get(str(path), Path(path))
    require(not path.is_dir(), f"{path}: a folder, not a checkpoint (try {path / 'best.ckpt'})")
    require(path.is_file(), f"{path}: no such checkpoint")
    try:
        with warnings.catch_warnings(action="ignore"):
            checkpoint = _read_weights(path) if is_weights(path) else torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, OSError, ValueError, LookupError:
        raise InputError(f"{path}: not a Muntin checkpoint, or a damaged one") from None
    record = checkpoint.get("muntin") if isinstance(checkpoint, dict) else None
    require(isinstance(record, dict), f"{path}: not a Muntin checkpoint (it was written by another program)")
    found = checkpoint["muntin"].get("format")
    require(found == FORMAT, f"{path}: checkpoint format {found} needs a newer Muntin; this one reads format {FORMAT}")
    missing = ", ".join(sorted(RECORD - checkpoint["muntin"].keys()))
    require(not missing, f"{path}: a damaged checkpoint (its record lacks {missing})")
    return dict(checkpoint)


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Save atomically."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:  # On a full disk, torch's clean-up hides the OSError.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def is_weights(path: Path) -> bool:
    """Whether this names a weights file: a checkpoint in float16 safetensors, without the optimizer's state."""
    return path.suffix.lower() == ".safetensors"


def write_weights(checkpoint: Checkpoint, path: Path) -> None:
    """Save a checkpoint as a weights file, atomically."""
    record, tensors = dict(checkpoint["muntin"]), {}
    for name, value in checkpoint["state_dict"].items():
        fits = value.is_floating_point() and value.half().isfinite().all()
        tensors[name] = (value.half() if fits else value).contiguous()
    for section in ("model", "data"):  # The file is for other machines.
        settings = record[section]["init_args"].items()
        kept = {name: value for name, value in settings if not Path(str(value)).is_absolute()}
        record[section] = record[section] | {"init_args": kept}
    tensors["muntin.seen"] = record.pop("seen")
    write_bytes(path, save(tensors, {"muntin": json.dumps(record)}))


def _read_weights(path: Path) -> Checkpoint:
    with safe_open(path, "pt") as file:
        tensors, record = {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    record = json.loads(record["muntin"]) | {"seen": tensors.pop("muntin.seen")}
    return {"muntin": record, "state_dict": tensors, "global_step": 0}


def load_weights(module: torch.nn.Module, checkpoint: Checkpoint, path: Path | str, prefix: str = "") -> None:
    """Give `module` the checkpoint's weights whose names start with `prefix`."""
    weights = checkpoint["state_dict"]
    try:
        module.load_state_dict(
            {name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)}
        )
    except RuntimeError:
        made_for = ", ".join(f"{name} {value}" for name, value in checkpoint["muntin"]["network"].items())
        raise InputError(f"{path}: its weights do not fit this model (they are for {made_for})") from None
