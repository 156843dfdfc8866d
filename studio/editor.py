"""One tab of the façade editor."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import numpy as np
from nicegui import ui

from muntin.facade.desk import Desk
from muntin.facade.editing import least_certain, rescaled
from muntin.facade.outputs import WRITERS
from muntin.facade.preview import Preview
from muntin.files.errors import ChangedElsewhere, MuntinError, message_of, require
from muntin.files.pictures import read_picture
from muntin.files.words import counted
from muntin.studio.panel import Panel
from muntin.studio.server import address_of
from muntin.studio.views import ModelView, WallView
from muntin.studio.widgets import begin, box, button, keys

HINT = (
    "Drag on the wall: new window · Shift-click, Shift-drag: select several · Double-click: whole cluster · "
    "Wheel: zoom · Right-drag: pan"
)
CORNERS = (
    "Drag the four points onto the wall's corners, and press Apply. Its windows are found afresh; Undo restores these."
)
ARROWS = {"arrowleft": (-1, 0), "arrowright": (1, 0), "arrowup": (0, -1), "arrowdown": (0, 1)}
FORMATS = {"glb": "GLB", "dae": "COLLADA, for SketchUp", "obj": "OBJ", "cityjson": "CityJSON", "citygml": "CityGML"}


class Editor:
    """Tabs on one input share its desk, so each shows the others' edits at once, and none works on an old scene."""

    desk: Desk

    def __init__(self, stems: list[str], open_desk: Callable[[str], Desk], tabs: set[Editor]) -> None:
        self.open_desk, self.tabs, self.wall, self.selected = open_desk, tabs, "", list[int]()
        self.preview: Preview | None = None
        self.corners: list[list[float]] | None = None
        self.epoch, self.drawn, self.unbuilt, self.src = 0, object(), set[int](), ""
        begin()
        self._bar(stems)
        with box("main"):
            with box("view"):
                self.picture = WallView().on("gesture", lambda event: self.gesture(**event.args))
                self.hint = ui.label(HINT).classes("hint")
            with box("view"):
                self.model = ModelView()
                ui.label("Drag: turn · Wheel: zoom · Right-drag: pan").classes("hint")
            self._side()
        with box("busy") as self.busy:
            ui.spinner(size="md")
            self.doing = ui.label("Opening…")
        shortcuts = self._shortcuts()

        def press(key: str) -> Any:
            ready = self.preview and not self.busy.visible and (key == "escape" or not self.corners)
            return shortcuts[key]() if ready else None

        keys(press, shortcuts)

    def _bar(self, stems: list[str]) -> None:
        with box("bar"):
            self.files = ui.select(
                stems, label="File", with_input=len(stems) > 12, on_change=lambda event: self.open(event.value)
            )
            self.walls = ui.select({}, label="Wall", on_change=lambda event: self.open_wall(event.value))
            for select in (self.files, self.walls):
                select.props("dense outlined options-dense").on(
                    "popup-hide", js_handler="() => setTimeout(() => document.activeElement.blur())"
                )
            self.undo = button("Undo", partial(self.step, "undo"), "Ctrl Z", "undo")
            self.redo = button("Redo", partial(self.step, "redo"), icon="redo")
            self.straighten = button("Straighten", self.begin_corners, icon="crop_free")
            with box("line") as self.straightening:
                button("Apply", self.apply_corners, icon="check").props(remove="flat")
                button("Cancel", self.escape, "Esc")
            box("grow")
            self.saved = ui.label().classes("note saved")
            button("Save as training labels", self.save_labels, icon="school")
            with ui.dropdown_button("Export", icon="download", auto_close=True).props("flat dense no-caps"):
                for name in WRITERS:
                    ui.item(FORMATS[name], on_click=partial(self.export, [name]))
                ui.item("All formats", on_click=partial(self.export, list(WRITERS)))

    def _side(self) -> None:
        with box("side"):
            self.progress = ui.label().classes("note")
            with box("line"):
                button("Least certain cluster", self.go_on, "N", "skip_next")
                button("Regroup", self.regroup, "R").tooltip(
                    "Run grouped inference again. Confirmed windows stay, and teach the others"
                )
            ui.separator()
            self.panel = Panel(self.change)
            self.panel.whole.set_visibility(False)
            with box("stack") as self.idle:
                ui.label("Click a window to correct it. All windows of its colour are one cluster, and follow.")
                ui.label("Green dot: confirmed. Slash: illegible. Red dashes: not built, for want of room.").classes(
                    "note"
                )
                self.width = ui.number("The wall's width, which sets the scale", suffix="m").props("dense outlined")
                self.width.on("change", lambda event: self.rescale(event.args)).on(
                    "keydown.enter", js_handler="event => event.target.blur()"
                )

    def _shortcuts(self) -> dict[str, Callable[[], Any]]:
        changes = {
            "g": "group",
            "u": "ungroup",
            "delete": "delete",
            "backspace": "delete",
            "enter": "confirm_and_go_on",
        }
        found: dict[str, Callable[[], Any]] = {key: partial(self.change, name) for key, name in changes.items()}
        found |= {str(rank + 1): partial(self.panel.pick, rank) for rank in range(3)}
        found |= {
            key: partial(self.step, name)
            for key, name in (("ctrl+z", "undo"), ("ctrl+y", "redo"), ("ctrl+shift+z", "redo"))
        }
        found |= {
            "shift+" * (by > 1) + key: partial(self.nudge, np.multiply(way, by))
            for key, way in ARROWS.items()
            for by in (1, 10)
        }
        found |= {"ctrl+a": lambda: self.select(self.desk.edit(self.wall).windows), "a": self.panel.flip_arch}
        return found | {"n": self.go_on, "r": self.regroup, "escape": self.escape}

    async def start(self, stem: str) -> None:
        client = ui.context.client
        await client.connected(60)
        self.tabs.add(self)
        client.on_delete(lambda: self.tabs.discard(self))
        self.files.value = stem

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except (MuntinError, OSError) as error:
            self.say(message_of(error), "negative")

    def say(self, text: str, kind: Literal["positive", "negative"]) -> None:
        with self.busy:
            ui.notify(text, type=kind, multi_line=True, timeout=8000)

    async def slowly(self, doing: str, work: Callable[[], Any]) -> Any:
        self.doing.text, self.busy.visible = doing, True
        try:
            return await asyncio.to_thread(work)
        finally:
            self.busy.visible = False

    async def open(self, stem: str) -> None:
        with self.reporting():
            try:
                self.desk = await self.slowly(f"Reading {stem}…", partial(self.open_desk, stem))
            except MuntinError, OSError:
                self.files.value = self.desk.job.stem if self.preview else None
                raise
            counts, self.wall = Counter(one.wall for one in self.desk.scene.instances), ""
            walls = self.desk.walls
            names = {wall.id: f"{wall.id.rpartition('-')[2]}, {counted(counts[wall.id], 'window')}" for wall in walls}
            self.walls.set_options(names, value=None)
            await self.open_wall(walls[0].id)

    async def open_wall(self, wall: str | None) -> None:
        def prepare() -> None:
            edit = self.desk.edit(str(wall))
            if edit.windows:
                edit.suggestions(edit.windows)

        if wall and wall != self.wall:
            with self.reporting():
                await self.slowly("Reading the wall…", prepare)
                self.wall, self.walls.value, self.selected, self.corners = wall, wall, [], None
                self.show()

    def show(self) -> None:
        if self.corners:
            return
        scene, edit = self.desk.scene, self.desk.edit(self.wall)
        if not self.preview or self.preview.sheet is not edit.sheet:
            self.preview, self.src, self.drawn = Preview(edit.sheet), address_of(edit.sheet.picture, 4096), None
        self.selected = [one for one in self.selected if one in edit.windows]
        if self.drawn is not scene:
            (pieces, self.unbuilt), self.drawn = self.preview.pieces(edit), scene
            self.model.show(self.src, edit.sheet.entry.size, pieces)
        self.picture.show(self.src, edit, self.selected, self.unbuilt, self.epoch)
        self.panel.show(edit, self.selected, len(self.unbuilt & set(self.selected)))
        is_photo, left = scene.source.kind == "photo", len(least_certain(scene))
        windows, clusters = counted(len(scene.instances), "window"), counted(len(scene.clusters), "cluster")
        self.progress.text = f"{windows} in {clusters}; {left or 'none'} to check"
        self.saved.text, self.hint.text, self.width.value = (
            f"Saved in {self.desk.path.name}",
            HINT,
            edit.sheet.entry.size[0],
        )
        self.idle.visible, self.straightening.visible = not self.selected, False
        self.straighten.visible, self.width.visible, self.walls.visible = is_photo, is_photo, not is_photo
        self.undo.enabled, self.redo.enabled = bool(self.desk.past), bool(self.desk.future)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Around a change of the desk. Afterwards every tab shows what is on disk, whether it was made or not."""
        before, self.corners = self.desk.scene, None
        with self.reporting():
            try:
                yield
            except ChangedElsewhere:
                self.selected = []
                raise
            finally:
                self.show()
                for tab in self.tabs - {self}:
                    if tab.wall and tab.desk is self.desk and self.desk.scene is not before:
                        tab.selected, tab.epoch = [], tab.epoch + 1
                        tab.show()
                        tab.saved.text = "Changed in another tab, and saved"

    def change(self, name: str, **options: Any) -> Any:
        """One of `Edit`'s changes, to the selected windows."""
        if not self.selected:
            return None
        with self.saving():
            edit, windows = self.desk.edit(self.wall), self.selected
            getattr(edit, name.removesuffix("_and_go_on"))(windows, **options)
            self.desk.commit(edit.result)
            self.selected = [] if name == "delete" else windows
        return self.go_on() if name == "confirm_and_go_on" else None

    def gesture(self, what: str, epoch: int, known: dict[str, list[float]], **values: Any) -> None:
        """`known` has the boxes of the windows that it is about, by the numbers that the page knew them by."""
        if what == "corners":
            self.corners = values["corners"]
            return
        with self.saving():
            require(epoch == self.epoch, "Another tab changed the scene meanwhile, so this was not done")
            edit = self.desk.edit(self.wall)
            now = {int(number): edit.find(box, int(number)) for number, box in known.items()}
            if what == "add":
                self.selected = [edit.add(values["box"])]
            elif what == "move":
                edit.move(boxes := {now[int(number)]: box for number, box in values["boxes"].items()})
                self.selected = list(boxes)
            elif what == "enclose":
                self.selected = list(dict.fromkeys([*self.selected, *edit.within(values["box"])]))
            elif values["id"] is None:
                self.selected = self.selected if values["shift"] else []
            elif what == "cluster":
                self.selected = edit.members([now[values["id"]]])
            else:
                one, kept = now[values["id"]], self.selected if values["shift"] else []
                self.selected = [other for other in kept if other != one] if one in kept else [*kept, one]
            if what in ("add", "move"):
                self.desk.commit(edit.result)

    def nudge(self, by: np.ndarray) -> None:
        with self.saving():
            edit = self.desk.edit(self.wall)
            if self.selected:
                edit.move({one: tuple(np.tile(by, 2) + edit.box(one)) for one in self.selected})
                self.desk.commit(edit.result)

    def regroup(self) -> None:
        with self.saving():
            edit = self.desk.edit(self.wall)
            edit.regroup()
            self.desk.commit(edit.result)

    def step(self, way: str) -> None:
        with self.saving():
            count = len(self.desk.scene.instances)
            getattr(self.desk, way)()
            self.selected = self.selected if count == len(self.desk.scene.instances) else []

    def rescale(self, typed: Any) -> None:
        with self.saving():
            self.desk.commit(rescaled(self.desk.scene, float(typed or 0)))

    def select(self, windows: list[int]) -> None:
        self.selected = windows
        self.show()

    def escape(self) -> None:
        self.corners = None
        self.select([])

    async def go_on(self) -> None:
        """Select the least certain cluster, or the one after the selected one."""
        scene = self.desk.scene
        order, current = least_certain(scene), scene.instances[self.selected[0]].cluster if self.selected else None
        if not order:
            self.select([])
            return
        wanted = order[(order.index(current) + 1) % len(order) if current in order else 0]
        members = [number for number, one in enumerate(scene.instances) if one.cluster == wanted]
        walls = Counter(scene.instances[one].wall for one in members)
        await self.open_wall(self.wall if self.wall in walls else walls.most_common(1)[0][0])
        self.select(members)

    async def begin_corners(self) -> None:
        with self.reporting():
            photo = await self.slowly("Opening the photo…", partial(read_picture, self.desk.photo))
            self.select([])
            self.corners = (np.array([(0.1, 0.1), (0.9, 0.1), (0.9, 0.9), (0.1, 0.9)]) * photo.size).tolist()
            self.picture.show_corners(address_of(photo, 4096), photo.size, self.corners)
            self.hint.text, self.straighten.visible, self.straightening.visible = CORNERS, False, True

    async def apply_corners(self) -> None:
        with self.reporting():
            before = self.desk.scene
            scene = await self.slowly("Finding the windows…", partial(self.desk.straightened, np.array(self.corners)))
            with self.saving():
                require(self.desk.scene is before, "Another tab changed the scene meanwhile, so this was not done")
                self.desk.commit(scene)

    async def export(self, formats: list[str]) -> None:
        with self.reporting():
            folder = await self.slowly("Exporting…", partial(self.desk.export, formats))
            names = ", ".join(self.desk.job.stem + WRITERS[name].suffix for name in formats)
            self.say(f"Exported {names} to {folder.absolute()}", "positive")

    async def save_labels(self) -> None:
        with self.reporting():
            folder, count = await self.slowly("Saving labels…", self.desk.save_labels)
            self.say(f"Saved {counted(count, 'confirmed window')} in {folder.absolute()}", "positive")
