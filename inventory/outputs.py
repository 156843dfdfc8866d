"""A build's folder."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import geopandas
import pandas as pd

from muntin.files.atomic import write_text
from muntin.files.errors import require
from muntin.files.folders import holding
from muntin.inventory.config import Config
from muntin.inventory.hazus import CLASSES
from muntin.inventory.tables.cells import is_whole
from muntin.inventory.tables.read import FORMAT
from muntin.inventory.tables.write import SUFFIXES, write_table
from muntin.inventory.vocabulary import VALUES

RESULTS = (
    "r2d.csv",
    "screening.csv",
    "soft_story.png",
    "soft_story.tif",
    "pictures.csv",
    *(f"inventory{suffix}" for suffix in SUFFIXES),
)
NAMES = (*RESULTS, "links.csv", "conflicts.csv", "summary.json", "map.html", "pictures", "draws", "steps", "work")


class Outputs:
    """Writes into `folder`, never over an input or a stranger's file, and remembers what it wrote."""

    def __init__(self, folder: Path, config: Config, config_path: Path) -> None:
        self.folder, self.written = folder, list[Path]()
        inputs = [config_path, *(source.path for source in config.records), config.osm.path if config.osm else None]
        for path in filter(
            None, [*inputs, config.pictures.photos, config.vision.soft_story_checkpoint, config.corrections]
        ):
            for own in ((folder / name).resolve() for name in NAMES):
                clash = path.resolve().is_relative_to(own) or own.is_relative_to(path.resolve())
                require(not clash, f"{path}: this input and the output {own} overlap; use another --out")
        for name in NAMES:
            strange = (folder / name).exists() and not (folder / "work" / "muntin").exists()
            require(not strange, f"{folder / name}: Muntin did not write this, and would replace it; use another --out")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Two builds in one folder could both spend the last of a cap."""
        work, new = self.folder / "work", not self.folder.exists()
        work.mkdir(parents=True, exist_ok=True)
        (work / "muntin").touch()
        try:
            with holding(self.folder, "work/lock"):
                yield
        finally:
            if new and {path.name for path in self.folder.rglob("*")} <= {"work", "muntin", "lock"}:
                shutil.rmtree(self.folder)

    def table(self, name: str, table: pd.DataFrame) -> None:
        self.written.append(write_table(table, self.folder / name))

    def buildings(self, name: str, table: pd.DataFrame) -> None:
        """A table with shapes, each attribute beside its source and its uncertainty. CSV gets no shapes."""
        own = [
            f"{name}{part}"
            for name in (*VALUES, *CLASSES)
            for part in ("", "_source", "_table", "_low", "_high", "_confidence")
        ]
        first = ["source", "id", "lon", "lat", "place", "address", "city", "state", "zip", "parcel", "screening", *own]
        order = [
            *(column for column in first if column in table),
            *table.columns.difference([*first, "geometry"], sort=False),
        ]
        whole = [
            column
            for column in order
            if column not in ("lon", "lat") and not column.endswith("_confidence") and is_whole(table[column])
        ]
        flat = table[order].astype(dict.fromkeys(whole, "Int64")).assign(muntin_format=FORMAT)
        shapes = table["geometry"].to_numpy(object, na_value=None)
        self.table(name, flat if name.endswith(".csv") else geopandas.GeoDataFrame(flat, geometry=shapes, crs=4326))

    def document(self, name: str, content: dict[str, Any]) -> None:
        write_text(
            self.folder / name, json.dumps({"muntin_format": FORMAT} | content, indent=2, ensure_ascii=False) + "\n"
        )
        self.written.append(self.folder / name)

    def remove_stale(self) -> None:
        """What an earlier config wrote and this one does not, which would no longer agree with the rest."""
        for path in [
            *(self.folder / name for name in RESULTS),
            *self.folder.glob("steps/*.csv"),
            *self.folder.glob("draws/inventory_*"),
            *self.folder.glob("draws/r2d_*"),
        ]:
            if path not in self.written:
                path.unlink(missing_ok=True)
        with suppress(OSError):
            (self.folder / "draws").rmdir()

    def __str__(self) -> str:
        names = (path.relative_to(self.folder).as_posix() for path in self.written)
        short = dict.fromkeys("draws/" if name.startswith("draws/") else name for name in names)
        return f"Wrote {self.folder}: {', '.join(short)}"
