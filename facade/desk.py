"""A scene that is being edited: every change is on disk before it shows, and can be undone."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from muntin.facade.editing import Edit
from muntin.facade.facade import facade
from muntin.facade.inputs import SCENE, Input
from muntin.facade.outputs import source_of
from muntin.facade.scene import Scene, SceneWall
from muntin.facade.settings import Settings
from muntin.facade.sheet import Sheet
from muntin.facade.textures import TextureFolder
from muntin.files.atomic import Watched, replacing
from muntin.files.errors import ChangedElsewhere, require
from muntin.files.voc import write_voc

if TYPE_CHECKING:
    from muntin.facade.eyes import Eyes

UNDO = 200


class Desk:
    """One input. A scene is edited where it lies. A photo or model gets one in `settings.folder`, once."""

    def __init__(self, job: Input, settings: Settings, eyes: Eyes) -> None:
        from muntin.facade.pipeline import from_model, from_photo

        self.job, self.settings, self.eyes = job, settings, eyes
        self.path = job.path if job.kind == "scene" else settings.folder / f"{job.stem}{SCENE}"
        if not self.path.exists():
            (from_photo if job.kind == "photo" else from_model)(job, settings, eyes)
        self._sheets: dict[object, Sheet] = {}
        self.load()
        if job.kind != "scene":
            before, now = self.scene.source, source_of(job, settings.folder)
            require(
                before.is_same_input(now),
                f"{self.path}: it is of another file, {before.original}; choose another --out",
            )
        require(self.walls, f"{job.path}: it has no wall with a picture to edit")
        self.sheet(self.walls[0].id).read([(0, 0, 8, 8)])  # The reader's first look at a single box is its slowest.

    def load(self) -> None:
        """If the file cannot be read, nothing changes, and so no later edit is written over it."""
        self.file, self.scene = Watched(self.path), Scene.load(self.path)
        self.past, self.future = list[Scene](), list[Scene]()

    @property
    def walls(self) -> list[SceneWall]:
        """Those that have a picture, the one with the most windows first."""
        counts, is_photo = Counter(one.wall for one in self.scene.instances), self.scene.source.kind == "photo"
        return sorted((wall for wall in self.scene.walls if wall.pixels or is_photo), key=lambda wall: -counts[wall.id])

    def sheet(self, wall: str) -> Sheet:
        entry = next(entry for entry in self.scene.walls if entry.id == wall)
        key = (wall, self.scene.source.path, entry.size)
        sheet = self._sheets.pop(key, None) or Sheet.of(self.scene, self.path, [entry], self.eyes)[0]
        self._sheets = dict(list(self._sheets.items())[-7:]) | {key: sheet}
        return sheet

    def edit(self, wall: str) -> Edit:
        return Edit(self.scene, self.sheet(wall))

    def commit(self, scene: Scene) -> None:
        before = self.scene
        if scene != before:
            self._save(scene)
            self.past, self.future = [*self.past[1 - UNDO :], before], []

    def undo(self) -> None:
        self._step(self.past, self.future, "There is nothing to undo")

    def redo(self) -> None:
        self._step(self.future, self.past, "There is nothing to redo")

    def _step(self, source: list[Scene], target: list[Scene], nothing: str) -> None:
        require(source, nothing)
        before = self.scene
        self._save(source[-1])
        source.pop()
        target.append(before)

    def _save(self, scene: Scene) -> None:
        try:
            self.file.write(scene.text())
        except ChangedElsewhere:
            self.load()
            raise
        self.scene = scene

    @property
    def photo(self) -> Path:
        """What is straightened: the photo itself if it was given, and else the scene's picture."""
        return self.job.path if self.job.kind == "photo" else self.path.parent / self.scene.source.path

    def straightened(self, corners: np.ndarray) -> Scene:
        """A new scene, of the wall within these (4, 2) corners of `photo`."""
        from muntin.facade.pipeline import look_at_photo

        job = Input(self.photo, "photo", self.scene.walls[0].id)
        scene, _, texture, _, _ = look_at_photo(job, Settings(self.path.parent, corners=corners), self.eyes)
        path = TextureFolder.of(self.path.parent, self.job.stem).put(texture)
        # It keeps the old digest, by which `facade` knows that it has edits.
        return scene.model_copy(
            update={"source": self.scene.source.model_copy(update={"path": path}), "written": self.scene.written}
        )

    def export(self, formats: Sequence[str]) -> Path:
        """Build the saved scene as `facade` does."""
        facade(str(self.path), out=str(self.settings.folder), formats=list(formats))
        return self.settings.folder

    def save_labels(self) -> tuple[Path, int]:
        """Write each wall that has confirmed windows as a picture and a LabelImg file. Returns where, and how many."""
        scene, folder, count = self.scene, self.settings.folder / "labels", 0
        legible = {cluster.id for cluster in scene.clusters if cluster.legible}
        taught = {one.wall for one in scene.instances if one.confirmed and one.cluster in legible}
        require(taught, "No window has a confirmed structure yet. A plain opening has none to learn")

        def place(wall: SceneWall) -> Path:  # A folder is a building, whose walls stay on one side of a split.
            home = folder if scene.source.kind == "photo" else folder / _plain(f"{self.job.stem}-{wall.building}")
            return home / f"{self.job.stem if scene.source.kind == 'photo' else _plain(wall.id)}.xml"

        walls = [wall for wall in self.walls if wall.id in taught or place(wall).exists()]
        for sheet in Sheet.of(scene, self.path, walls, self.eyes):
            edit, path, named = Edit(scene, sheet), place(sheet.entry), []
            for window in edit.windows:
                box = np.multiply(edit.box(window), np.tile(sheet.picture.size / sheet.pixels, 2)).tolist()
                read, sure = (
                    edit.cluster(window).structure,
                    edit.instances[window].confirmed and edit.cluster(window).legible,
                )
                named.append(
                    (
                        f"{read.rows}x{read.cols} top={read.top_cols} arch={int(bool(read.arch))}"
                        if sure
                        else "window",
                        box,
                    )
                )
                if sure and read.transom:
                    named.append(("cell", [*box[:2], *np.add(box[:2], read.parameters(tuple(box))[4:])]))
                count += sure
            kept = not write_voc(
                path, f"{path.stem}.jpg", sheet.picture.size, [box for _, box in named], [name for name, _ in named]
            )
            require(not kept, f"{path}: it was corrected in another program, and is kept; move it away first")
            with replacing(path.with_suffix(".jpg")) as scratch:
                sheet.picture.save(scratch, quality=95)
        return folder, count


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)[:150]
