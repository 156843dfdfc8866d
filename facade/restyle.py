"""Changing one thing about a cluster, and keeping the rest."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from muntin.facade.describe import BORDER, grammar_of, rounded
from muntin.facade.scene import Cluster, Materials
from muntin.files.errors import InputError, first_problem
from muntin.grammar.structure import Structure
from muntin.grammar.window import Window

TRANSOM = 0.3


def changed(structure: Structure, **parts: Any) -> Structure:
    """A structure with some parts set, and the others made to fit them. A top row like the others stays so."""
    rows, cols = parts.get("rows", structure.rows), parts.get("cols", structure.cols)
    top = parts.get("top_cols") or (cols if structure.top_cols in (None, structure.cols) else structure.top_cols)
    transom = parts.get("transom") or structure.transom or TRANSOM
    try:
        arch = parts.get("arch", structure.arch)
        return Structure(rows, cols, transom if rows == 2 else None, min(top, cols) if rows > 1 else cols, arch)
    except ValueError as error:
        raise InputError(str(error)) from None


def with_structure(cluster: Cluster, structure: Structure, size: np.ndarray | None = None) -> Cluster:
    """It keeps its border, depth and colours, and its bars' width where that leaves glass."""
    old = cluster.grammar
    if cluster.legible and size is None and structure == cluster.structure:
        return cluster
    new = grammar_of(structure, np.array([old.width, old.height]) if size is None else size.clip(0.05, 100), BORDER)
    if cluster.legible:
        frame = old.border.frame
        new.border.width, new.border.depth, new.border.frame.depth = old.border.width, old.border.depth, frame.depth
        if (
            frame.width
            < min(new.width / structure.cols, new.height * min(structure.cell[1], 1 - (structure.transom or 0))) / 3
        ):
            new = with_bars(new, frame.width)
    # A plain opening is all of one colour, in which no bar would show.
    paint = cluster.materials if cluster.legible else Materials(border=cluster.materials.border)
    return cluster.model_copy(update={"grammar": new, "materials": paint, "legible": True, "guess": None})


def with_bars(window: Window, width: float | None = None, depth: float | None = None) -> Window:
    """With the frame and every bar this wide, or lying this deep in the wall."""

    def widened(node: Any) -> Any:
        if "bars" in node:
            return node | {"bars": [width] * len(node["bars"]), "parts": list(map(widened, node["parts"]))}
        return node

    tree = window.model_dump()
    frame = tree["border"]["frame"]
    frame |= {} if width is None else {"width": width, "layout": widened(frame["layout"])}
    frame |= {} if depth is None else {"depth": depth}
    return _checked(tree)


def scaled(window: Window, factor: float) -> Window:
    """With every length along the wall this many times as long, so that it still fits its picture."""

    def grown(node: Any, is_length: bool) -> Any:
        if isinstance(node, dict):
            return {key: grown(part, key in ("width", "height", "arch", "ring", "bars")) for key, part in node.items()}
        return (
            [grown(part, is_length) for part in node]
            if isinstance(node, list)
            else node * factor
            if is_length
            else node
        )

    return _checked(grown(window.model_dump(), False))


def _checked(tree: dict[str, Any]) -> Window:
    try:
        return Window.model_validate(rounded(tree))
    except ValidationError as error:
        raise InputError(first_problem(error)) from None
