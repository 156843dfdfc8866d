"""From a recovered house, or from work so far and a target, to a checked plan."""

import math
from collections.abc import Iterable

import numpy as np

from muntin.assembly.check import check
from muntin.assembly.document import Cube, Design, NextView, PhotoRecord, Plan, Progress
from muntin.assembly.recover import Recovered, settling_views
from muntin.assembly.steps import as_step, check_gripper, order
from muntin.grammar.house import Cell, House


def make_plan(found: Recovered, blank: Plan, target: Design | None = None) -> Plan:
    """The steps that build the house, or the rest of `target`. `blank` brings the sizes, the frame and the gripper."""
    house, inferred, hidden, doubts = found.house, found.inferred, found.hidden, list(found.doubts)
    built: set[Cell] = set()
    if target:
        house, inferred = target.house, {cube.cell for cube in target.steps if cube.inferred}
        hidden = [cell for cell in hidden if cell in house.cubes]
        built = {*found.house.cubes, *hidden} & set(house.cubes)
        doubts += [f"the target is doubtful ({doubt})" for doubt in target.doubts]
    check_gripper(blank.gripper, blank.cube_size)
    moves = order(house, built, blank.gripper, blank.cube_size)
    sizes = (blank.gripper, blank.cube_size, blank.robot_frame)
    plan = blank.model_copy()
    plan.steps = [as_step(house, cell, move, cell in inferred, *sizes) for cell, move in moves]
    if target:
        placed = {cell for cell, _ in moves}
        plan.progress = Progress(
            standing=[cube for cube in map(Cube.model_validate, target.steps) if cube.cell not in placed],
            missing=[cell for cell, _ in moves if cell not in built],
            wrong=_top_down(set(found.house.cubes) - built),
            in_the_way=_top_down(placed & built),
            unverified=hidden,
        )
        if blind := [list(cell) for cell in hidden if (*cell[:2], cell[2] + 1) in placed]:
            doubts.append(f"steps build on {blind[0]}, where no photo shows whether a cube stands; add a photo")
    plan.hidden_cells = hidden
    views = settling_views(found.house, hidden)
    plan.next_views = [NextView(azimuth=azimuth, elevation=up, settles=cells) for azimuth, up, cells in views]
    plan.photos = [
        _record(one.view.photo.name, one.camera.position, found.house, one.agreement) for one in found.comparisons
    ]
    plan.doubts = doubts + check(plan)
    plan.confident = not plan.doubts
    return plan


def _top_down(cells: Iterable[Cell]) -> list[Cell]:
    return sorted(cells, key=lambda cell: (-cell[2], cell))


def _record(name: str, eye: np.ndarray, house: House, agreement: float) -> PhotoRecord:
    x, y, z = eye - (house.cells.min(0) + house.cells.max(0) + 1) / 2
    azimuth, elevation = math.degrees(math.atan2(x, -y)), math.degrees(math.atan2(z, math.hypot(x, y)))
    return PhotoRecord(
        name=name, azimuth=round(azimuth) % 360, elevation=round(elevation), agreement=round(agreement, 3)
    )
