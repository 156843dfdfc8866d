"""A cache of folders that several processes can share."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs
from filelock import FileLock

from muntin.files.atomic import replacing


def cache_root() -> Path:
    """`MUNTIN_CACHE`, or the system's cache folder."""
    return Path(os.environ.get("MUNTIN_CACHE") or platformdirs.user_cache_dir("muntin"))


def digest(*parts: object) -> str:
    """Sixteen hex digits that change with any of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def short_hash(content: bytes) -> int:
    """A digest that fits a signed 64-bit integer."""
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def files_state(paths: Iterable[Path]) -> str:
    """A digest that changes when one of these files is added, removed, renamed or edited."""
    return digest(*((str(path), (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in paths))


def cached_folder(name: str, state: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills for this state of `name`. One process builds it while the others wait.

    Building a new state removes the older ones, and whatever a killed build left behind.
    """
    home = cache_root() / name
    folder = home / state
    if folder.is_dir():
        return folder
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / "lock"):
        if not folder.is_dir():
            for stale in home.iterdir():
                if stale.is_dir():
                    shutil.rmtree(stale, ignore_errors=True)
            with replacing(folder) as scratch:
                scratch.mkdir()
                build(scratch)
    return folder
