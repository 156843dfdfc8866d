"""The order in which to place the cubes, and how a gripper places each."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

import numpy as np

from muntin.assembly.document import Gripper, Placing, Point, RobotFrame, Step
from muntin.files.errors import require
from muntin.grammar.house import Cell, House

Heights = Counter[tuple[int, int]]
SIDES = ((1, 0), (0, -1), (-1, 0), (0, 1))


@dataclass(frozen=True)
class Move:
    """The fingers close along `side`, or there are none. A `pushed` cube is first set down towards that side."""

    side: tuple[int, int] | None
    pushed: bool = False


def check_gripper(gripper: Gripper, cube_size: float) -> None:
    """Refuse a gripper that cannot build with such cubes."""
    cubes = f"cubes of {cube_size:g} m"
    if gripper.kind == "suction":
        require(gripper.cup_diameter <= cube_size, f"--cup_diameter {gripper.cup_diameter:g} is too wide for {cubes}")
    else:
        require(gripper.finger_width <= cube_size, f"--finger_width {gripper.finger_width:g} is too wide for {cubes}")
        room = gripper.finger_thickness + gripper.clearance
        tips = f"--finger_thickness and --clearance add up to {room:g} m: set down that far aside, {cubes} would tip"
        require(room <= 0.4 * cube_size, tips)


def order(house: House, built: Collection[Cell], gripper: Gripper, cube_size: float) -> list[tuple[Cell, Move]]:
    """The cubes to place, layer by layer and from the back left where that is possible.

    It takes the finished house apart, since a cube that can be lifted out can be put in. Cubes that are `built` stay,
    unless the gripper could not otherwise reach a gap between them; those are then among the cubes to place.
    """
    heights: Heights = Counter(cell[:2] for cell in house.cubes)
    left, taken = set(house.cubes) - set(built), []

    def blockers(cell: Cell, move: Move) -> set[Cell]:
        limits = _limits(cell, move, gripper, cube_size)
        return {(*column, k) for column, limit in limits.items() for k in range(limit, heights[column])}

    moves = (
        [Move(None)] if gripper.kind == "suction" else [Move(side, push) for push in (False, True) for side in SIDES]
    )
    while left:
        tops = sorted((cell for cell in left if heights[cell[:2]] == cell[2] + 1), key=lambda c: (-c[2], c[1], -c[0]))
        if free := next(((cell, move) for cell in tops for move in moves if not blockers(cell, move)), None):
            taken.append(free)
            left.remove(free[0])
            heights[free[0][:2]] -= 1
        else:
            left |= min((found for cell in tops for move in moves if (found := blockers(cell, move) - left)), key=len)
    return taken[::-1]


def _limits(cell: Cell, move: Move, gripper: Gripper, cube_size: float) -> dict[tuple[int, int], int]:
    """How high the columns around a cell may be for this move."""
    (i, j, k), (di, dj) = cell, move.side or (0, 0)
    room, half = (gripper.finger_thickness + gripper.clearance) / cube_size, gripper.body_width / cube_size / 2
    # To push, the closed gripper stands beyond the cube.
    beyond = 0.5 + 2 * room + gripper.finger_thickness / cube_size if move.pushed else 0

    def span(step: int) -> range:
        return range(
            math.floor(0.5 - half + min(step * beyond, 0) + 1e-6), math.ceil(0.5 + half + max(step * beyond, 0) - 1e-6)
        )

    under_body = k + 1 + math.floor(gripper.reach / cube_size + 1e-6)
    limits = {(i + a, j + b): under_body for a, b in product(span(di), span(dj))}
    if move.side:
        pusher = 2 * room + 2 * gripper.finger_thickness / cube_size
        for step in range(1, math.ceil(pusher - 1e-6) + 1) if move.pushed else (-1, 1):
            limits[i + step * di, j + step * dj] = k
    return limits | {(i, j): k + 1}


def as_step(
    house: House, cell: Cell, move: Move, inferred: bool, gripper: Gripper, cube_size: float, frame: RobotFrame
) -> Step:
    """A cube's pose and its move, in the robot's frame."""
    centre = frame.rotation @ np.add(cell, 0.5) * cube_size + frame.origin
    place = Placing(method="suction", set_down=_point(centre))
    if move.side:
        axis = frame.rotation @ (*move.side, 0)
        aside = axis * (gripper.finger_thickness + gripper.clearance) * move.pushed
        place = Placing(
            method="set_down_and_push" if move.pushed else "grip",
            set_down=_point(centre + aside),
            finger_axis=_point(axis),
            push=_point(-aside) if move.pushed else None,
        )
    half_turn = math.radians(frame.yaw) / 2
    turn = (0, 0, round(math.sin(half_turn), 9), round(math.cos(half_turn), 9))
    return Step(
        cell=cell, part=house.cubes[cell], inferred=inferred, position=_point(centre), orientation=turn, place=place
    )


def _point(values: np.ndarray) -> Point:
    x, y, z = (values.round(9) + 0.0).tolist()
    return x, y, z
