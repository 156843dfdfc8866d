"""Where a command writes, and keeping others out of there."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from muntin.files.cache import digest
from muntin.files.errors import InputError, require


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


@contextmanager
def holding(folder: Path, lock_file: str = ".lock") -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees the lock if the process dies."""
    (folder / lock_file).parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / lock_file).acquire(timeout=0)
    except Timeout:
        raise InputError(f"{folder}: another run is writing here; wait for it, or choose another --out") from None
    with lock:
        yield


def wait_for(folder: Path) -> None:
    """Return once no run is `holding` the folder."""
    if (path := folder / ".lock").exists():
        try:
            FileLock(path).acquire(timeout=0).lock.release()
        except Timeout:
            logging.getLogger(__name__).info("Waiting for the run in %s to end", folder)
            FileLock(path).acquire().lock.release()
