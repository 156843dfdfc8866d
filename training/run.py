"""A run's folder: whose it is, and whether to resume it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from muntin.files.errors import InputError, require

HEADER = "# Written by muntin fit.\n"

# A requeued job may land on other hardware, and these settings do not say what is learnt.
MAY_CHANGE = ("trainer.accelerator", "trainer.enable_progress_bar", "trainer.max_time")


def resume_point(folder: Path, config: str) -> Path | None:
    """The checkpoint that a run with this config continues from. A folder with another run's results is refused."""
    found = next((path for name in ("last", "best") if (path := folder / f"{name}.ckpt").is_file()), None)
    saved = folder / "config.yaml"
    if found is None:
        ours = not saved.exists() or saved.read_bytes().startswith(HEADER.encode())
        require(ours, f"{saved}: not written by a run, and would be overwritten; choose another --out")
        return None
    require(saved.is_file(), f"{folder}: holds checkpoints but no config.yaml; choose another --out")
    try:
        before, now = dict(_flatten(yaml.safe_load(saved.read_bytes()))), dict(_flatten(yaml.safe_load(config)))
    except yaml.YAMLError:
        raise InputError(f"{saved}: not readable as YAML, so the run cannot be resumed") from None
    changed = [key for key in before if key not in MAY_CHANGE and before[key] != now.get(key)]
    if changed:
        key = changed[0]
        raise InputError(
            f"{folder}: holds a run with another config ({key} was {before[key]!r}, and is now {now.get(key)!r}). "
            "Repeat that config to resume it, or choose another --out"
        )
    return found


def _flatten(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _flatten(value, f"{prefix}{key}.")
    else:
        yield prefix[:-1], tree
