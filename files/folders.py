"""Where a command writes."""

import time
import uuid
from pathlib import Path

from muntin.files.cache import digest
from muntin.files.errors import require


def out_folder(out: str | None, name: str) -> Path:
    """The folder that `--out` names, or else a name under `runs/` that no other run has."""
    if not out:
        return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}")
    folder = Path(out).expanduser()
    require(not folder.is_file(), f"{folder}: --out must be a folder")
    return folder


def own_folder(out: str | None, name: str, source: Path) -> Path:
    """The folder that `--out` names, or else one under `runs/` that is always the same for this input."""
    return out_folder(out or f"runs/{name}-{source.resolve().name}-{digest(str(source.resolve()))[:4]}", name)
