"""The two views of a wall."""

import base64
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

import nicegui.elements.scene  # noqa: F401  It lends its copy of three.js.
from nicegui import ui

from muntin.facade.editing import Edit
from muntin.facade.overlay import colour_of
from muntin.facade.preview import Piece
from muntin.facade.scene import Cluster
from muntin.grammar.sketch import structure_lines
from muntin.studio.widgets import path_of


class WallView(ui.element, component="wall.js"):
    """The picture, with each window's bars in its cluster's colour. It emits `gesture`."""

    def __init__(self) -> None:
        super().__init__()
        self.show_corners("", (1, 1), None)

    def show(self, src: str, edit: Edit, selected: Sequence[int], unbuilt: Collection[int], epoch: int) -> None:
        marked = {edit.instances[one].cluster for one in selected}
        clusters = {edit.cluster(one).id: edit.cluster(one) for one in edit.windows}
        about = {id: {"drawing": id, "colour": colour_of(one), "marked": id in marked} for id, one in clusters.items()}
        windows = [
            about[edit.instances[one].cluster]
            | {"id": one, "box": edit.box(one), "confirmed": edit.instances[one].confirmed, "unbuilt": one in unbuilt}
            for one in edit.windows
        ]
        drawings = {str(id): _drawing(cluster) for id, cluster in clusters.items()}
        self._set(
            src=src,
            size=edit.sheet.pixels.tolist(),
            windows=windows,
            drawings=drawings,
            selected=list(selected),
            corners=None,
            epoch=epoch,
        )

    def show_corners(self, src: str, size: tuple[int, int], corners: list[list[float]] | None) -> None:
        self._set(src=src, size=size, windows=[], drawings={}, selected=[], corners=corners)

    def _set(self, **values: Any) -> None:
        # As tuples, the lists are not wrapped to watch each of their entries.
        self.props.update({key: tuple(value) if isinstance(value, list) else value for key, value in values.items()})
        self.update()


def _drawing(cluster: Cluster) -> str:
    """In a unit square. An illegible window is struck through."""
    if cluster.structure is cluster.guess:
        return "M0 0H1V1H0ZM0 1L1 0"
    return path_of(structure_lines((0, 0, 1, 1), asdict(cluster.structure)))


class ModelView(ui.element, component="model.js"):
    """The wall in 3D."""

    def __init__(self) -> None:
        super().__init__()
        self.sent: set[str] = set()
        self.edits = 0

    def show(self, src: str, size: tuple[float, float], pieces: Sequence[Piece]) -> None:
        def packed(piece: Piece) -> str:
            return "" if piece.key in self.sent else base64.b64encode(piece.corners.astype("<f4").tobytes()).decode()

        parts = [{"key": one.key, "corners": packed(one), "colour": one.colour, "copies": one.copies} for one in pieces]
        self.sent, self.edits = {piece.key for piece in pieces}, self.edits + 1
        self.run_method("show", {"src": src, "size": size, "pieces": parts, "edits": self.edits})
