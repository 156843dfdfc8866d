"""Recipes, data overlays and sweeps."""

from pathlib import Path

from muntin.files.documents import yaml_text
from muntin.files.errors import require


def find_config(name: str | Path) -> Path:
    """The file at this path, or else the packaged config with this name. It is YAML within the limits."""
    path, packaged = Path(name), {path.name: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
    if not path.is_file():
        require(str(name) in packaged, f"{name}: no such config. The packaged ones are {', '.join(packaged)}")
        path = packaged[str(name)]
    yaml_text(path)
    return path
