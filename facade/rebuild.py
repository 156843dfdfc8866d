"""From a scene, with any edits, to its outputs. It needs no network, and so no torch."""

from contextlib import ExitStack

from muntin.facade.inputs import Input, open_model
from muntin.facade.matching import WantedWalls, source_of
from muntin.facade.outputs import Outputs, Result, check_room, with_progress, write_photo
from muntin.facade.photo import photo_model
from muntin.facade.scene import Scene, by_wall
from muntin.facade.settings import Settings
from muntin.facade.textures import Texture
from muntin.files.pictures import read_picture


def from_scene(job: Input, settings: Settings) -> Result:
    scene = Scene.load(job.path)
    source, on_each = source_of(scene, job.path), by_wall(scene.instances)
    clusters = {cluster.id: cluster for cluster in scene.clusters}
    check_room(job, settings.folder, settings.formats, source, scene)
    if scene.source.kind == "photo":
        picture, texture = read_picture(source), Texture(source)
        model = photo_model(source, scene.walls[0].building, texture, scene.walls[0].size)
        return write_photo(job, settings, model, scene, texture, picture)

    model = open_model(source, scene.source.up, scene.source.unit)
    wanted = WantedWalls(scene, job.path, model, (entry for entry in scene.walls if on_each[entry.id]))
    with ExitStack() as stack:
        outputs = Outputs(job, model, settings.folder, settings.formats, stack)
        for building in with_progress(model, None):
            outputs.add_walls(building, [(wall, at, on_each[at.id]) for wall, at in wanted.on(building)], clusters)
        wanted.check_all_found()
        return outputs.finish(scene, source)
