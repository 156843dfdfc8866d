"""From a scene, with any edits, to its outputs. It needs no network, and so no torch."""

from collections import defaultdict
from contextlib import ExitStack

from muntin.facade.inputs import Input, open_model
from muntin.facade.outputs import Outputs, Result, check_room, with_progress, write_photo
from muntin.facade.photo import photo_model
from muntin.facade.scene import Scene, SceneWall, by_wall
from muntin.facade.settings import Settings
from muntin.facade.textures import Texture
from muntin.facade.walls import walls_of
from muntin.files.errors import InputError, require
from muntin.files.pictures import read_picture


def from_scene(job: Input, settings: Settings) -> Result:
    scene = Scene.load(job.path)
    source, on_each = job.path.parent / scene.source.path, by_wall(scene.instances)
    clusters = {cluster.id: cluster for cluster in scene.clusters}
    require(source.is_file(), f"{job.path}: its source {source} is missing; put it back, or correct source.path")
    check_room(job, settings.folder, settings.formats, source, scene)
    if scene.source.kind == "photo":
        picture, texture = read_picture(source), Texture(source)
        model = photo_model(source, scene.walls[0].building, texture, scene.walls[0].size)
        return write_photo(job, settings, model, scene, texture, picture)

    model, waiting = open_model(source, scene.source.up, scene.source.unit), defaultdict[str, list[SceneWall]](list)
    for entry in scene.walls:
        waiting[entry.building] += [entry] * bool(on_each[entry.id])
    with ExitStack() as stack:
        outputs = Outputs(job, model, settings.folder, settings.formats, stack)
        for building in with_progress(model, None):
            placed = []
            for wall in walls_of(building, model):
                corner = scene.place.to_local(model.place.to_file(wall.origin))
                for entry in waiting[wall.part.id]:
                    if entry.is_at(corner, wall.axes[0]):
                        placed.append((wall, entry, on_each[entry.id]))
                        waiting[wall.part.id].remove(entry)
                        break
            outputs.add_walls(building, placed, clusters)
        for entry in (entry for entries in waiting.values() for entry in entries):
            raise InputError(f"{job.path}: {source} no longer has its wall {entry.id}, of {entry.building}")
        return outputs.finish(scene, source)
