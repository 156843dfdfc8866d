"""One wall of a scene, ready to be edited: its picture, its shape, and what the reader sees in any box on it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from muntin.facade.inputs import open_model
from muntin.facade.matching import WantedWalls, source_of
from muntin.facade.model import Building
from muntin.facade.photo import only_wall, photo_model
from muntin.facade.scene import Instance, Scene, SceneWall
from muntin.facade.sightings import Sightings
from muntin.facade.textures import Texture
from muntin.facade.walls import Wall
from muntin.files.errors import require
from muntin.files.pictures import Box, read_picture

if TYPE_CHECKING:
    from muntin.facade.eyes import Eyes


class Sheet:
    """Boxes are in the pixels that `entry` states, whatever the size of `picture`."""

    def __init__(self, entry: SceneWall, building: Building, wall: Wall, picture: Image.Image, eyes: Eyes) -> None:
        self.entry = entry.model_copy(update={"pixels": entry.pixels or picture.size})
        self.building, self.wall, self.picture, self.eyes = building, wall, picture, eyes
        self.pixels = np.array(self.entry.pixels)
        self._seen: dict[Box, Sightings] = {}

    @classmethod
    def of(cls, scene: Scene, path: Path, wanted: Sequence[SceneWall], eyes: Eyes) -> list[Sheet]:
        """For walls of the scene in the file `path`."""
        source = source_of(scene, path)
        if scene.source.kind == "photo":
            inside = source.resolve().is_relative_to(path.parent.resolve())
            require(inside, f"{path}: its picture lies outside its folder")
            (entry,) = scene.walls
            building, wall = only_wall(photo_model(source, entry.building, Texture(source), entry.size))
            return [cls(entry, building, wall, read_picture(source), eyes)]
        model, found = open_model(source, scene.source.up, scene.source.unit), []
        left = WantedWalls(scene, path, model, wanted)
        for building in model.buildings():
            for wall, entry in left.on(building):
                found.append(cls(entry, building, wall, Image.fromarray(wall.rectify()[0]), eyes))
            if not left:
                break
        left.check_all_found()
        return found

    def box_of(self, instance: Instance, size: tuple[float, float]) -> Box:
        """Where it was seen, or else where it is built. `size` is its cluster's."""
        if instance.box or not instance.transform:
            return instance.box or (0, 0, 1, 1)
        (x, y), (width, height) = instance.transform.centre, np.multiply(size, instance.transform.scale) / 2
        shares = np.array([x - width, y + height, x + width, y - height]) / np.tile(self.entry.size, 2)
        x0, y0, x1, y1 = (np.abs((0, 1, 0, 1) - shares) * np.tile(self.pixels, 2)).tolist()
        return x0, y0, x1, y1

    def read(self, boxes: Sequence[Box]) -> Sightings:
        """Each box is read once."""
        if new := [box for box in dict.fromkeys(boxes) if box not in self._seen]:
            seen = self.eyes.read(self.picture, np.array(new) * np.tile(self.picture.size / self.pixels, 2))
            self._seen |= {box: seen[np.array([place])] for place, box in enumerate(new)}
        return Sightings.joined([self._seen[box] for box in boxes])
