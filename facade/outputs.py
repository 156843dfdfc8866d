"""All that is written for one input, a building at a time."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from muntin.facade.build import build
from muntin.facade.formats.write_citygml import CityGMLWriter
from muntin.facade.formats.write_cityjson import CityJSONWriter
from muntin.facade.formats.write_collada import ColladaWriter
from muntin.facade.formats.write_glb import GLBWriter
from muntin.facade.formats.write_obj import OBJWriter
from muntin.facade.formats.writer import Writer
from muntin.facade.inputs import SCENE, Input
from muntin.facade.model import Building, Model
from muntin.facade.overlay import Overlay
from muntin.facade.photo import only_wall
from muntin.facade.scene import Cluster, Instance, Scene, SceneWall, Source
from muntin.facade.settings import Settings
from muntin.facade.textures import Texture, TextureFolder
from muntin.facade.walls import Wall
from muntin.files.atomic import write_text
from muntin.files.errors import require
from muntin.files.progress import progress

WRITERS: dict[str, type[Writer]] = {
    "glb": GLBWriter,
    "dae": ColladaWriter,
    "obj": OBJWriter,
    "cityjson": CityJSONWriter,
    "citygml": CityGMLWriter,
}


@dataclass
class Result:
    """One input's scene, and what the summary says of it besides."""

    scene: Scene
    notes: list[str] = field(default_factory=list)
    given: bool = False
    rebuilt: bool = False


def check_room(job: Input, folder: Path, formats: Sequence[str], source: Path, given: Scene | None = None) -> None:
    """Refuse to replace the model that is being read, a scene with edits, or files that are not an earlier run's.

    `given` is the input, if that is a scene.
    """
    scene, suffixes = folder / f"{job.stem}{SCENE}", [".png", *(WRITERS[name].suffix for name in formats)]
    for path in (folder / f"{job.stem}{suffix}" for suffix in suffixes + [".mtl"] * ("obj" in formats)):
        ours = not path.exists() or (scene.exists() and not path.samefile(source))
        require(ours, f"{path}: it would be overwritten; choose another --out")
    if scene.exists() and not scene.samefile(job.path):
        earlier = Scene.load(scene)
        content = earlier.digest()
        edits = f"{scene}: it has edits, which would be lost. Run facade on it to build them, or choose another --out"
        require(earlier.written == content or (given and given.digest() == content), edits)
        before, now = earlier.source, given.source if given else source_of(job, folder)
        other = f"{scene}: it is of another file, {before.original}; choose another --out, or delete it"
        require(before.is_same_input(now), other)
    for scratch in folder.glob(f".{glob.escape(job.stem)}.*.part.*"):  # What a killed run left.
        if re.fullmatch(r"(city\.|scene\.)?[0-9a-f]{8}\.part\.\w+", scratch.name[len(job.stem) + 2 :]):
            scratch.unlink(missing_ok=True)


def source_of(job: Input, folder: Path) -> Source:
    path = _from(folder, job.path)
    return Source(
        kind="photo" if job.kind == "photo" else "model", path=path, original=path, bytes=job.path.stat().st_size
    )


def _from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()


class Outputs:
    """The files appear when `stack` closes after `finish`, and not if anything fails before."""

    def __init__(self, job: Input, model: Model, folder: Path, formats: Sequence[str], stack: ExitStack) -> None:
        self.job, self.model, self.folder, self.overlay, self.unbuilt = job, model, folder, Overlay(), list[str]()
        self.textures = TextureFolder.of(folder, job.stem)
        self.writers = [
            WRITERS[name](model, folder / f"{job.stem}{WRITERS[name].suffix}", self.textures, stack) for name in formats
        ]

    def add(
        self, building: Building, placed: Mapping[Wall, Sequence[Instance]], clusters: Mapping[int, Cluster]
    ) -> None:
        built = build(building, placed, clusters, slab=self.model.format == "photo")
        self.unbuilt += built.unbuilt
        for writer in self.writers:
            writer.add(built)

    def add_walls(
        self,
        building: Building,
        placed: Sequence[tuple[Wall, SceneWall, list[Instance]]],
        clusters: Mapping[int, Cluster],
    ) -> None:
        """Add a model's building, and draw its walls."""
        self.add(building, {wall: instances for wall, _, instances in placed}, clusters)
        for wall, entry, instances in placed:
            if instances and self.overlay.wants(len(instances)):
                self.overlay.add(Image.fromarray(wall.rectify()[0]), entry, instances, clusters, titled=True)

    def finish(self, scene: Scene, source: Path) -> Result:
        """Write the scene, which names `source` by its path from there, and the overlay."""
        for writer in self.writers:
            writer.finish()
        path = self.folder / f"{self.job.stem}{SCENE}"
        if not (path.exists() and path.samefile(self.job.path)):
            scene.source.path = _from(self.folder, source)
            write_text(path, scene.text())
        self.overlay.write(self.folder / f"{self.job.stem}.png")
        result, missing = Result(scene, rebuilt=self.job.kind == "scene"), sorted(self.model.textures.missing)
        if unbuilt := self.unbuilt:
            result.notes.append(f"not built, for want of room or a transform: {len(unbuilt):,}, such as {unbuilt[0]}")
        others = (
            self.folder / f"{self.job.stem}{kind.suffix}"
            for kind in WRITERS.values()
            if kind not in map(type, self.writers)
        )
        if stale := [path.name for path in others if path.exists() and not path.samefile(source)]:
            result.notes.append(f"not written again, and so perhaps out of date: {', '.join(stale)}")
        if missing:
            result.notes.append(f"textures that are missing or unreadable: {len(missing)}, such as {missing[0]}")
        if self.model.unconverted:
            result.notes.append(f"not carried into other formats: {', '.join(sorted(self.model.unconverted))}")
        return result


def write_photo(
    job: Input, settings: Settings, model: Model, scene: Scene, texture: Texture, picture: Image.Image
) -> Result:
    (building, wall), clusters = only_wall(model), {cluster.id: cluster for cluster in scene.clusters}
    with ExitStack() as stack:
        outputs = Outputs(job, model, settings.folder, settings.formats, stack)
        outputs.add(building, {wall: scene.instances}, clusters)
        outputs.overlay.add(picture, scene.walls[0], scene.instances, clusters, titled=False)
        return outputs.finish(scene, settings.folder / outputs.textures.put(texture))


def with_progress(model: Model, count: int | None) -> Iterator[Building]:
    return iter(progress(model.buildings(), model.path.name, count))
