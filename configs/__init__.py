"""Recipes, data overlays and sweeps."""

from pathlib import Path

from muntin.files.errors import require

MAX_BYTES = 2**20


def find_config(name: str | Path) -> Path:
    """The file at this path, or else the packaged config with this name."""
    path, packaged = Path(name), {path.name: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
    if not path.is_file():
        require(str(name) in packaged, f"{name}: no such config. The packaged ones are {', '.join(packaged)}")
        path = packaged[str(name)]
    require(path.stat().st_size <= MAX_BYTES, f"{path}: over the limit of 1 MiB for a config")
    return path
