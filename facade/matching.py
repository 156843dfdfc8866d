"""Finding a scene's source again, and its walls in that source."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from muntin.facade.model import Building, Model
from muntin.facade.scene import Scene, SceneWall
from muntin.facade.walls import Wall, walls_of
from muntin.files.errors import InputError, require


def source_of(scene: Scene, path: Path) -> Path:
    """The photo or model of the scene in the file `path`."""
    source = path.parent / scene.source.path
    require(source.is_file(), f"{path}: its source {source} is missing; put it back, or correct source.path")
    return source


class WantedWalls:
    """Walls of the scene in the file `path`, each to be found once in its model. It is true while some are left."""

    def __init__(self, scene: Scene, path: Path, model: Model, entries: Iterable[SceneWall]) -> None:
        self.scene, self.path, self.model = scene, path, model
        self._left: dict[str, list[SceneWall]] = defaultdict(list)
        for entry in entries:
            self._left[entry.building].append(entry)

    def __bool__(self) -> bool:
        return any(self._left.values())

    def on(self, building: Building) -> Iterator[tuple[Wall, SceneWall]]:
        """Those that this building has, each beside its entry."""
        for wall in walls_of(building, self.model) if any(self._left.get(part.id) for part in building.parts) else []:
            corner, left = self.scene.place.to_local(self.model.place.to_file(wall.origin)), self._left[wall.part.id]
            if entry := next((entry for entry in left if entry.is_at(corner, wall.axes[0])), None):
                left.remove(entry)
                yield wall, entry

    def check_all_found(self) -> None:
        for entry in (entry for entries in self._left.values() for entry in entries):
            raise InputError(f"{self.path}: {self.model.path} no longer has its wall {entry.id}, of {entry.building}")
