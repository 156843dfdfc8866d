"""A plan for people: one HTML page with a picture for each step, and a GLB."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from muntin.assembly.document import Plan, Step
from muntin.assembly.recover import Comparison
from muntin.files.atomic import replacing, write_text
from muntin.files.masks import overlay
from muntin.files.pages import render_page
from muntin.grammar.camera import Camera
from muntin.grammar.house import COLOURS, Cell, House

# A parallel view from the front right, in which a cube's edge has 100 units.
_VIEW = Camera.aimed(np.zeros(3), math.radians(28), math.radians(30), 0, np.eye(3)).R * 100
_FACES = {
    "top": ((0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)),
    "front": ((0, 0, 0), (1, 0, 0), (1, 0, 1), (0, 0, 1)),
    "right": ((1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 0, 1)),
}
_SIDES = {(1, 0): "right", (-1, 0): "left", (0, 1): "back", (0, -1): "front"}
DIFFERS = (255, 0, 200)


def write_instructions(path: Path, name: str, plan: Plan, seen: House, comparisons: list[Comparison]) -> None:
    """`seen` is the house in the photos, which the `comparisons` show."""
    cubes, wrong = plan.cubes, plan.progress.wrong if plan.progress else []
    cells = np.array([*(cube.cell for cube in cubes), *wrong, *plan.hidden_cells, *[(0, 0, 0)] * (not cubes)])
    low, high = cells.min(0), cells.max(0) + 1
    corners = np.array(np.meshgrid(*zip(low, high, strict=True))).reshape(3, -1).T @ _VIEW[:2].T
    first = len(cubes) - len(plan.steps)
    numbered = [(cube.cell, cube.part, place - first + 1) for place, cube in enumerate(cubes)]
    whole = [*numbered, *((cell, "hidden", 0) for cell in plan.hidden_cells), *((cell, "wrong", 0) for cell in wrong)]
    page = render_page(
        Path(__file__).with_name("instructions.html"),
        name=name,
        plan=plan,
        colours=COLOURS,
        frame=" ".join(f"{value:.0f}" for value in (*corners.min(0) - 20, *np.ptp(corners, axis=0) + (40, 80))),
        faces={face: _points(np.array(outline)) for face, outline in _FACES.items()},
        ground=[_place((i, j, -1)) for i in range(low[0], high[0]) for j in range(low[1], high[1])],
        front=_place(((low[0] + high[0]) / 2, low[1] - 0.6, 0)),
        whole=_back_to_front(whole),
        drawn=_back_to_front(numbered),
        steps=[(step, _advice(step, plan)) for step in plan.steps],
        photos=[
            (record, one.view.photo.picture, _compared(one, seen))
            for record, one in zip(plan.photos, comparisons, strict=False)
        ],
    )
    write_text(path, page)


def write_glb(path: Path, plan: Plan) -> None:
    """The finished house, in metres on its lattice. glTF has y up, so the front faces +z."""
    scene = House({cube.cell: cube.part for cube in plan.cubes}).mesh(plan.cube_size)
    scene.apply_transform(np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]]))
    with replacing(path) as scratch:
        scratch.write_bytes(scene.export(file_type="glb", include_normals=True))


def _place(point: tuple[float, float, float]) -> tuple[int, int]:
    x, y = (_VIEW[:2] @ point).round().astype(int).tolist()
    return x, y


def _points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points @ _VIEW[:2].T)


def _back_to_front(cubes: Sequence[tuple[Cell, str, int]]) -> list[tuple[tuple[int, int], str, int]]:
    return [(_place(cell), kind, number) for cell, kind, number in sorted(cubes, key=lambda cube: -_VIEW[2] @ cube[0])]


def _advice(step: Step, plan: Plan) -> str:
    if not step.place.finger_axis:
        return "Lower it from above."
    di, dj, _ = (np.array(step.place.finger_axis) @ plan.robot_frame.rotation).round().astype(int).tolist()
    hold = f"Hold it by its {'left and right' if di else 'front and back'} faces"
    if not step.place.push:
        return f"{hold}, and lower it."
    return (
        f"{hold}, set it down {1000 * math.hypot(*step.place.push):.0f} mm to the {_SIDES[di, dj]}, and push it home."
    )


def _compared(comparison: Comparison, house: House) -> Image.Image:
    colours = np.array([(0, 0, 0), *(COLOURS[part] for part in house.cubes.values())], np.uint8)
    pixels = overlay(np.asarray(comparison.view.photo.picture), comparison.cubes, colours)
    pixels[comparison.patches] = DIFFERS
    return Image.fromarray(pixels)
