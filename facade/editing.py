"""Edits to the windows of one wall. Each gives a new scene, which shares all that it leaves alone with the old one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from muntin.facade import grouping, layout
from muntin.facade.colours import materials
from muntin.facade.describe import BORDER, grammar_of, on_wall
from muntin.facade.overlay import hue_of
from muntin.facade.restyle import changed, scaled, with_bars, with_structure
from muntin.facade.scene import Cluster, Instance, Materials, Scene, Transform
from muntin.facade.sheet import Sheet
from muntin.files.errors import require
from muntin.files.pictures import Box
from muntin.grammar.structure import Structure

SMALLEST = 3


class Edit:
    """A window is named by its place in the scene's `instances`, and `windows` lists those on this wall.

    Call one or more of the changes, and then take `result`.
    """

    def __init__(self, scene: Scene, sheet: Sheet) -> None:
        self.scene, self.sheet, self.instances = scene, sheet, dict(enumerate(scene.instances))
        self.clusters = {cluster.id: cluster for cluster in scene.clusters}
        self.windows = [number for number, one in self.instances.items() if one.wall == sheet.entry.id]

    @property
    def result(self) -> Scene:
        instances = list(self.instances.values())
        emptied = {one.cluster for one in self.scene.instances} - (used := {one.cluster for one in instances})
        before = {cluster.id for cluster in self.scene.clusters}
        clusters = [one for id, one in self.clusters.items() if id in used or (id in before and id not in emptied)]
        walls, entry = self.scene.walls, self.sheet.entry
        if (status := "windows" if self.windows else "no windows") != next(
            one.status for one in walls if one.id == entry.id
        ):
            walls = [entry.model_copy(update={"status": status}) if one.id == entry.id else one for one in walls]
        return self.scene.model_copy(update={"clusters": clusters, "instances": instances, "walls": walls})

    def cluster(self, window: int) -> Cluster:
        return self.clusters[self.instances[window].cluster]

    def members(self, windows: Sequence[int]) -> list[int]:
        """All windows of these windows' clusters, on any wall."""
        ids = {self.instances[window].cluster for window in windows}
        return [number for number, one in self.instances.items() if one.cluster in ids]

    def box(self, window: int) -> Box:
        grammar = self.cluster(window).grammar
        return self.sheet.box_of(self.instances[window], (grammar.width, grammar.height))

    def find(self, box: Sequence[float], hint: int) -> int:
        """The window that has this box, which is probably `hint`."""
        found = [one for one in (*[hint] * (hint in self.windows), *self.windows) if self.box(one) == tuple(box)]
        require(found, "That window has just changed; try again")
        return found[0]

    def within(self, box: Box) -> list[int]:
        """The windows whose middles lie in a box."""
        low, high = np.reshape(box, (2, 2))
        middles = {one: np.reshape(self.box(one), (2, 2)).mean(0) for one in self.windows}
        return [one for one, middle in middles.items() if ((low < middle) & (middle < high)).all()]

    def suggestions(self, windows: Sequence[int]) -> list[tuple[Structure, float]]:
        """The reader's three best answers for those of these windows that are on this wall."""
        return grouping.suggestions(self.sheet.read([self.box(one) for one in self._here(windows)]))

    def close_up(self, windows: Sequence[int], count: int = 4, height: int = 200) -> Image.Image:
        """The first few of these windows that are on this wall, side by side with nothing drawn on them."""
        strip, left = Image.new("RGB", (count * height, height), "white"), 0
        for window in self._here(windows)[:count]:
            low, high = np.reshape(self.box(window), (2, 2)) * self.sheet.picture.size / self.sheet.pixels
            margin = 0.1 * (high - low) + 1
            part = ImageOps.contain(self.sheet.picture.crop((*(low - margin), *(high + margin))), (height - 8, height))
            strip.paste(part, (left, (height - part.height) // 2))
            left += part.width + 8
        return strip.crop((0, 0, max(left - 8, 1), height))

    def add(self, box: Box) -> int:
        """A new window, read at once. It joins the cluster of those that are like it."""
        number, box = max(self.instances, default=-1) + 1, self._inside(box)
        self.instances[number] = Instance(
            wall=self.sheet.entry.id, cluster=self._new([box], Structure(1, 1), False), transform=None, box=box
        )
        self.windows.append(number)
        self.regroup([number])
        return number

    def move(self, boxes: Mapping[int, Box]) -> None:
        """Move or resize windows. They keep their clusters."""
        for window, box in boxes.items():
            self._set(window, box=self._inside(box))
        self._place(list(boxes))

    def delete(self, windows: Sequence[int]) -> None:
        for window in windows:
            del self.instances[window]
            self.windows.remove(window)

    def group(self, windows: Sequence[int]) -> None:
        """Make these one cluster, and no others. Or where some are confirmed, have the rest join their cluster."""
        sure = [one for one in windows if self.instances[one].confirmed]
        if sure and len({self.instances[one].cluster for one in windows}) > 1:
            id, confirmed = self._commonest(sure).id, {"confirmed": True}
        elif sure:
            id, confirmed = self._copy(self.cluster(windows[0])), {}
        else:
            id, confirmed = self._like(windows, self.suggestions(windows)[0][0], True), {}
        for window in windows:
            self._set(window, cluster=id, **confirmed)
        self._place(windows)

    def ungroup(self, windows: Sequence[int]) -> None:
        """Give each a cluster of its own, with its own reading unless it is confirmed."""
        seen = self.sheet.read([self.box(window) for window in windows])
        for window, alone in zip(windows, grouping.alone(seen, self._spots(windows)), strict=True):
            if self.instances[window].confirmed:
                self._set(window, cluster=self._copy(self.cluster(window)))
            else:
                self._set(
                    window,
                    cluster=self._like([window], alone.structure, alone.legible),
                    confidence=round(float(alone.confidences[0]), 4),
                )
        self._place(windows)

    def regroup(self, windows: Sequence[int] | None = None) -> None:
        """Run grouped inference again for these windows, or all. Confirmed ones stay, and teach the others."""
        free, taken = {one for one in windows or self.windows if not self.instances[one].confirmed}, set[int]()
        if not free:
            return
        sure = {
            place: self.cluster(one).structure
            for place, one in enumerate(self.windows)
            if self.instances[one].confirmed and self.cluster(one).legible
        }
        seen = grouping.told(self.sheet.read([self.box(one) for one in self.windows]), sure)
        for found in grouping.by_likeness(seen, self._spots(self.windows)):
            members = [self.windows[place] for place in found.members]
            if moving := [one for one in members if one in free]:
                taken.add(id := self._home(found, members, moving, taken))
                for window, confidence in zip(members, found.confidences.round(4).tolist(), strict=True):
                    if window in free:
                        self._set(window, cluster=id, confidence=confidence)
        self._place(sorted(free))

    def _home(self, found: grouping.Group, members: list[int], moving: list[int], taken: set[int]) -> int:
        """A group's cluster: a confirmed member's, or any member's that has its structure, or else a new one."""
        fitting = [one for one in members if same_panes(self.cluster(one).structure, found.structure)]
        staying = [one for one in fitting if one not in moving]
        kept = [
            one for one in fitting if self.cluster(one).legible == found.legible and self.cluster(one).id not in taken
        ]
        best = [one for one in staying if self.instances[one].confirmed] or staying or kept
        return self._commonest(best).id if best else self._like(moving, found.structure, found.legible)

    def _commonest(self, windows: Sequence[int]) -> Cluster:
        return self.clusters[Counter(self.instances[one].cluster for one in windows).most_common(1)[0][0]]

    def set_structure(self, windows: Sequence[int], **parts: Any) -> None:
        """Set any of a structure's parts for these windows' clusters, which confirms them."""
        for cluster in {self.cluster(one).id: self.cluster(one) for one in windows}.values():
            self.clusters[cluster.id] = with_structure(cluster, changed(cluster.structure, **parts))
        self.confirm(windows)

    def confirm(self, windows: Sequence[int], confirmed: bool = True) -> None:
        """Mark these windows' clusters as checked by a person, or not."""
        for window in self.members(windows):
            if self.instances[window].confirmed != confirmed:
                self._set(window, confirmed=confirmed)

    def set_style(
        self, windows: Sequence[int], bar: float | None = None, depth: float | None = None, **colours: str
    ) -> None:
        """Set the bars' width, the depth, or a colour (`frame`, `glass`, `border`) for these windows' clusters."""
        for cluster in {self.cluster(one).id: self.cluster(one) for one in windows}.values():
            paint = Materials.model_validate(cluster.materials.model_dump() | colours)
            self.clusters[cluster.id] = cluster.model_copy(
                update={"materials": paint, "grammar": with_bars(cluster.grammar, bar, depth)}
            )

    def _here(self, windows: Sequence[int]) -> list[int]:
        return [one for one in windows if self.instances[one].wall == self.sheet.entry.id]

    def _set(self, window: int, **values: Any) -> None:
        self.instances[window] = self.instances[window].model_copy(update=values)

    def _inside(self, box: Box) -> Box:
        x0, y0, x1, y1 = np.clip(np.sort(np.reshape(box, (2, 2)), 0), 0, self.sheet.pixels).ravel().round(1).tolist()
        require(
            min(x1 - x0, y1 - y0) >= SMALLEST, f"A window must be at least {SMALLEST} pixels a side, on the picture"
        )
        return x0, y0, x1, y1

    def _metres(self, boxes: Sequence[Box]) -> np.ndarray:
        return on_wall(self.sheet.entry, np.array(boxes, float))

    def _spots(self, windows: Sequence[int]) -> grouping.Spots:
        boxes, entry = self._metres([self.box(one) for one in windows]), self.sheet.entry
        density = entry.pixels_a_metre or self.sheet.pixels[0] / entry.size[0]
        return grouping.Spots(np.zeros(len(boxes), int), boxes, (boxes[:, 2:] - boxes[:, :2]) * density)

    def _size(self, boxes: Sequence[Box]) -> np.ndarray:
        metres = self._metres(boxes)
        return np.asarray(np.median(metres[:, 2:] - metres[:, :2], 0).clip(0.05, 100).round(3))

    def _copy(self, cluster: Cluster) -> int:
        """Of the next few ids it takes the one whose colour is least like those on the wall."""
        hues = hue_of(np.array([0, *{self.instances[one].cluster for one in self.windows}]))
        ids = max(self.clusters, default=0) + np.arange(1, 9)
        id = int(ids[np.abs((hue_of(ids)[:, None] - hues + 0.5) % 1 - 0.5).min(1).argmax()])
        self.clusters[id] = cluster.model_copy(update={"id": id})
        return id

    def _new(self, boxes: Sequence[Box], structure: Structure, legible: bool) -> int:
        grammar, paint = (
            grammar_of(structure if legible else None, self._size(boxes), BORDER),
            materials(self.sheet.read(boxes), structure, legible),
        )
        return self._copy(
            Cluster(id=0, legible=legible, guess=None if legible else structure, materials=paint, grammar=grammar)
        )

    def _like(self, windows: Sequence[int], structure: Structure, legible: bool) -> int:
        """A new cluster for these windows, in the style of the one that most of them come from."""
        boxes = [self.box(one) for one in windows]
        old = self._commonest(windows)
        if legible and old.legible:
            return self._copy(with_structure(old, structure, self._size(boxes)))
        return self._new(boxes, structure, legible)

    def _place(self, windows: Sequence[int]) -> None:
        """Build these where their boxes are, in line with their neighbours."""
        clusters = [self.cluster(one) for one in self.windows]
        sizes = np.array([(cluster.grammar.width, cluster.grammar.height) for cluster in clusters])
        boxes = self._metres([self.box(one) for one in self.windows])
        lined, wanted = layout.aligned(boxes, np.array([one.id for one in clusters]), sizes), set(windows)
        places = [place for place, one in enumerate(self.windows) if one in wanted]
        for place, box in zip(places, layout.fitted(lined[places], self.sheet.wall.outline), strict=True):
            self._set(self.windows[place], transform=Transform.filling(box, sizes[place]))


def same_panes(one: Structure, other: Structure) -> bool:
    return replace(one, transom=None) == replace(other, transom=None)


def rescaled(scene: Scene, width: float) -> Scene:
    """A photo's scene with its wall this many metres wide."""
    (wall,) = scene.walls
    require(0.5 <= width <= 1000, "The wall's width must be from 0.5 to 1,000 m")
    factor = width / wall.size[0]
    size, density = (
        (width, round(wall.size[1] * factor, 3)),
        wall.pixels_a_metre and round(wall.pixels_a_metre / factor, 1),
    )
    clusters = [one.model_copy(update={"grammar": scaled(one.grammar, factor)}) for one in scene.clusters]
    instances = []
    for one in scene.instances:
        moved = one.transform and Transform(
            centre=np.multiply(one.transform.centre, factor).round(4).tolist(), scale=one.transform.scale
        )
        instances.append(one.model_copy(update={"transform": moved}))
    walls = [wall.model_copy(update={"size": size, "pixels_a_metre": density})]
    return scene.model_copy(update={"walls": walls, "clusters": clusters, "instances": instances})


def least_certain(scene: Scene) -> list[int]:
    """The clusters that nobody has confirmed, the least certain first. An illegible one counts for half."""
    doubts: dict[int, list[float]] = {}
    for one in scene.instances:
        if not one.confirmed:
            doubts.setdefault(one.cluster, []).append(one.confidence or 0)
    legible = {cluster.id: cluster.legible for cluster in scene.clusters}
    return sorted(doubts, key=lambda id: (np.mean(doubts[id]) * (1 if legible[id] else 0.5), id))
