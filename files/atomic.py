"""Writes that leave either the old file or the whole new one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock

from muntin.files.errors import ChangedElsewhere


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a new folder, and move it to `path` if the block ends without error."""
    new_folders = list(takewhile(lambda folder: not folder.exists(), path.parents))
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}.part{path.suffix}")
    try:
        yield scratch
        if scratch.is_file():
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)
        with suppress(OSError):  # Only a failure leaves them empty.
            for folder in new_folders:
                folder.rmdir()


def remove_unfinished(folder: Path, suffix: str) -> None:
    """Delete what a killed process left of such files. Nobody else may be writing them."""
    for scratch in folder.glob(f".*.part{suffix}"):
        scratch.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


class Watched:
    """A file that is edited here, and that another program may change meanwhile. Make it before reading the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen = self._state()

    def write(self, text: str) -> None:
        """Write it whole, unless it is no longer as this last saw it."""
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            if self._state() != self._seen:
                raise ChangedElsewhere(f"{self.path} was changed by another program, so your last change was not made")
            write_text(self.path, text)
            self._seen = self._state()

    def _state(self) -> tuple[int, ...] | None:
        found = self.path.stat() if self.path.exists() else None
        return found and (found.st_ino, found.st_size, found.st_mtime_ns)
