"""From one photo or model to its outputs."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np
import shapely
from PIL import Image

from muntin.facade.boxes import save_boxes
from muntin.facade.describe import SeenWall, describe, on_wall
from muntin.facade.eyes import Eyes
from muntin.facade.inputs import Input, open_model
from muntin.facade.model import Model
from muntin.facade.neighbours import Neighbours
from muntin.facade.outputs import Outputs, Result, check_room, source_of, with_progress, write_photo
from muntin.facade.photo import as_texture, only_wall, photo_model, storey_pixels, straightened
from muntin.facade.scene import Scene, SceneWall, Status, by_wall
from muntin.facade.settings import Settings
from muntin.facade.textures import Texture
from muntin.facade.walls import SMALLEST, Wall, walls_of
from muntin.files.errors import require
from muntin.files.pictures import read_picture
from muntin.networks.detector import BEST
from muntin.networks.inference import run_batches

USUAL, PLAUSIBLE = 1.6, (0.35, 7)
"""In metres: a window's usual size, and the least and most that a found one's sides may measure on a model."""

TALLEST = 250
"""With no --unit, a model whose usual building is higher than this is taken not to be in metres."""


def from_photo(job: Input, settings: Settings, eyes: Eyes) -> Result:
    check_room(job, settings.folder, settings.formats, job.path)
    scene, model, texture, picture, given = look_at_photo(job, settings, eyes)
    result = write_photo(job, settings, model, scene, texture, picture)
    if not given:
        as_it_is = settings.corners is None and job.stem == job.path.stem
        boxes = np.array([instance.box for instance in scene.instances])
        save_boxes(settings.folder / "boxes", job.stem, picture, boxes, job.path if as_it_is else None)
    result.given = given
    return result


def look_at_photo(job: Input, settings: Settings, eyes: Eyes) -> tuple[Scene, Model, Texture, Image.Image, bool]:
    """Its scene, its wall as a model, that wall's texture and picture, and whether its boxes were given."""
    picture, width, height = read_picture(job.path), settings.width, settings.height
    if settings.corners is not None:
        picture = straightened(picture, settings.corners, width / height if width and height else None, job.path)
    given = settings.given.read(job.stem, picture)
    boxes, names = given or (eyes.find(np.asarray(picture)), [])
    step = width / picture.width if width else height / picture.height if height else None
    step = step or settings.storey_height / storey_pixels(boxes, picture.height)
    size = (round(width or picture.width * step, 3), round(height or picture.height * step, 3))
    require(
        0.01 <= min(size) <= max(size) <= 1e4, f"{job.path}: a wall of {size[0]:g} by {size[1]:g} m; check its scale"
    )

    texture = as_texture(picture)
    model = photo_model(job.path, job.stem, texture, size)
    _, wall = only_wall(model)
    entry = _entry(wall, job.stem, "windows" if len(boxes) else "no windows")
    entry.pixels, entry.pixels_a_metre = picture.size, round(1 / step, 1)
    clusters, instances = describe([SeenWall(entry, wall.outline, eyes.read(picture, boxes), names)], settings.group, 1)
    scene = Scene(source=source_of(job, settings.folder), walls=[entry], clusters=clusters, instances=instances)
    scene.written = scene.digest()
    return scene, model, texture, picture, bool(given)


def from_model(job: Input, settings: Settings, eyes: Eyes) -> Result:
    check_room(job, settings.folder, settings.formats, job.path)
    model, given, source = open_model(job.path, settings.up, settings.unit or 1), 0, source_of(job, settings.folder)
    source.up, source.unit = "z" if model.up == "z" else "y" if model.format == "obj" else None, settings.unit or 1
    scene = Scene(source=source, place=model.place)
    with ExitStack() as stack:
        neighbours = Neighbours(model.buildings(), model.grain, stack.enter_context(tempfile.TemporaryFile()))
        tall = float(np.median(neighbours.heights)) if model.format in ("obj", "gltf") and not settings.unit else 0
        require(tall < TALLEST, f"{job.path}: its buildings would be {tall:,.0f} m high; give its --unit, such as 0.01")
        outputs = Outputs(job, model, settings.folder, settings.formats, stack)
        for number, building in enumerate(with_progress(model, len(neighbours))):
            walls, looked = {}, []
            for wall in walls_of(building, model):
                status, shape = _exposed(wall, neighbours, number)
                scene.walls.append(entry := _entry(wall, f"{job.stem}-wall{len(scene.walls) + 1}", status))
                walls[entry.id] = wall
                looked += [(wall, entry, shape)] * (status == "no windows")
            look = partial(_look_at_walls, settings=settings)
            seen = list(run_batches([eyes], looked, lambda some: some, look, None, (1, 1)))
            clusters, instances = describe(seen, settings.group, len(scene.clusters) + 1)
            scene.clusters.extend(clusters)
            scene.instances.extend(instances)
            given += sum(bool(one.names) for one in seen)
            on_each = by_wall(instances)
            placed = [(walls[one.wall.id], one.wall, on_each[one.wall.id]) for one in seen]
            outputs.add_walls(building, placed, {cluster.id: cluster for cluster in clusters})
        scene.written = scene.digest()
        result = outputs.finish(scene, job.path)
    result.given = given > 0
    return result


def _entry(wall: Wall, name: str, status: Status) -> SceneWall:
    origin, right, up, size = ((values.round(6) + 0.0).tolist() for values in (wall.origin, *wall.axes[:2], wall.size))
    return SceneWall(id=name, building=wall.part.id, status=status, origin=origin, right=right, up=up, size=size)


def _exposed(wall: Wall, neighbours: Neighbours, number: int) -> tuple[Status, shapely.Geometry]:
    """The wall's status before anyone looks at it, and its shape that is textured and not hidden."""
    if wall.pieces[0].surface.lod >= "3":
        return "already detailed", wall.outline
    if wall.textured.is_empty:
        return "no texture", wall.outline
    shape = wall.textured - neighbours.hiding(wall, number)
    hidden = shape.area < 0.9 * wall.textured.area and shape.buffer(-SMALLEST / 2).is_empty
    return "hidden" if hidden else "no windows", shape


def _look_at_walls(
    eyes: Eyes, walls: Sequence[tuple[Wall, SceneWall, shapely.Geometry]], settings: Settings
) -> list[SeenWall]:
    seen = []
    for wall, entry, shape in walls:
        pixels, density = wall.rectify()
        picture = Image.fromarray(pixels)
        entry.pixels, entry.pixels_a_metre = picture.size, round(density, 1)
        if given := settings.given.read(entry.id, picture):
            (boxes, names), shape = given, wall.outline
        else:
            boxes, names = eyes.find(pixels, BEST / USUAL * wall.size[0] / picture.width), []
            metres = on_wall(entry, boxes)
            sizes, covered = metres[:, 2:] - metres[:, :2], shapely.intersection(shape, shapely.box(*metres.T))
            boxes = boxes[
                (sizes.min(1) >= PLAUSIBLE[0])
                & (sizes.max(1) <= PLAUSIBLE[1])
                & (shapely.area(covered) > 0.8 * sizes.prod(1))
            ]
            save_boxes(settings.folder / "boxes", entry.id, picture, boxes, None)
        entry.status = "windows" if len(boxes) else "no windows"
        seen.append(SeenWall(entry, shape, eyes.read(picture, boxes), names))
    return seen
