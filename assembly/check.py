"""Replays a plan as boxes that move in metres. It shares nothing with the planner but the plan's format."""

import numpy as np
from scipy.spatial.transform import Rotation

from muntin.assembly.document import Plan, Step

SLACK = 1e-6
SKY = 1e3


def check(plan: Plan) -> list[str]:
    """What would go wrong if a robot followed this plan, a line for each fault."""
    size, faults = plan.cube_size, []
    centres = np.array([np.add(cube.cell, 0.5) * size for cube in plan.cubes]).reshape(-1, 3)
    first = len(centres) - len(plan.steps)
    for count, step in enumerate(plan.steps):
        found = _replay(plan, step, centres[: first + count])
        faults += [f"step {count + 1}, cell {list(step.cell)}: {fault}" for fault in found]
    return faults


def _replay(plan: Plan, step: Step, placed: np.ndarray) -> list[str]:
    size, tool, place = plan.cube_size, plan.gripper, step.place
    back = Rotation.from_euler("z", -plan.robot_frame.yaw, degrees=True)
    end, start = back.apply(np.subtract([step.position, place.set_down], plan.robot_frame.origin))
    push, axis = back.apply(np.array([place.push or (0, 0, 0), place.finger_axis or (0, 0, 0)], float))
    half, faults = np.full(3, size / 2), []

    def meets(halves: np.ndarray, *path: np.ndarray, from_above: bool = True) -> bool:
        """Whether a box of these half sizes, moved along a straight path, cuts a cube that stands."""
        low, high = np.min(path, 0) - halves, np.max(path, 0) + halves + (0, 0, SKY * from_above)
        return bool(((placed + half > low + SLACK) & (placed - half < high - SLACK)).all(1).any())

    def rests(centre: np.ndarray) -> bool:
        under = np.abs(placed - centre + (0, 0, size))
        return bool(
            abs(centre[2] - size / 2) < SLACK or ((under[:, :2] < 0.45 * size).all(1) & (under[:, 2] < SLACK)).any()
        )

    def body(over: np.ndarray) -> np.ndarray:
        return np.array([over[0], over[1], end[2] + size / 2 + tool.reach])

    body_halves = np.array([tool.body_width / 2, tool.body_width / 2, 0])
    if not np.allclose(end, np.add(step.cell, 0.5) * size, atol=SLACK):
        faults.append("its position is not its cell's")
    if not np.allclose((back * Rotation.from_quat(step.orientation)).as_matrix(), np.eye(3), atol=1e-4):
        faults.append("it is not square to the lattice")
    if not np.allclose(start + push, end, atol=SLACK):
        faults.append("the move does not end at its position")
    if not (rests(start) and rests(end)):
        faults.append("nothing supports it")
    if meets(half, start) or meets(half, start, end, from_above=False):
        faults.append("another cube is in its way")
    if meets(body_halves, body(start)):
        faults.append("the gripper's body hits a cube")
    if (place.method == "suction") != (tool.kind == "suction"):
        return [*faults, "the gripper cannot make this move"]
    if tool.kind == "suction":
        return faults + ["the cup does not fit on it, or nothing can push it"] * bool(
            tool.cup_diameter > size or push.any()
        )
    if not np.allclose(np.sort(np.abs(axis[:2])), (0, 1), atol=1e-4):
        return [*faults, "the fingers are not square to it"]

    def fingers(thickness: float) -> np.ndarray:
        return np.append(np.where(np.abs(axis[:2]) > 0.5, thickness, tool.finger_width), size) / 2

    opened = tool.finger_thickness + tool.clearance
    if any(meets(fingers(opened), start + side * axis * (size + opened) / 2) for side in (-1, 1)):
        faults.append("there is no room for the fingers")
    if length := np.linalg.norm(push):
        behind = -push / length * (size / 2 + tool.finger_thickness)
        path = start + behind - push / length * tool.clearance, end + behind
        if meets(fingers(2 * tool.finger_thickness), *path) or meets(body_halves, *map(body, path)):
            faults.append("there is no room to push it")
    return faults
