"""The options of `plan` that describe the cubes and the robot."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from muntin.assembly.document import Design, Plan
from muntin.files.errors import InputError, first_problem, require


@dataclass(frozen=True)
class Options:
    """Those that are None fall to an earlier plan's, and then to the defaults."""

    cube_size: float | None
    robot_frame: dict[str, Any]
    gripper: dict[str, Any]

    def blank(self, earlier: Design | None, rig_cube_size: float | None = None) -> Plan:
        """A plan with no steps yet."""
        agree = None in (self.cube_size, rig_cube_size) or self.cube_size == rig_cube_size
        require(agree, f"--cube_size is {self.cube_size}, but cameras.json has {rig_cube_size}")
        known = (
            earlier.model_dump(include={"cube_size", "robot_frame", "gripper"}, exclude_none=True) if earlier else {}
        )
        known |= _given({"cube_size": rig_cube_size}) | _given({"cube_size": self.cube_size})
        for key in ("robot_frame", "gripper"):
            known[key] = known.get(key, {}) | _given(getattr(self, key))
        try:
            blank = Plan.model_validate(known)
        except ValidationError as error:
            raise InputError("--" + re.sub(r"^(robot_frame|gripper)\.", "", first_problem(error))) from None
        fingers = _given(self.gripper).keys() & {"finger_width", "finger_thickness", "clearance"}
        require(
            blank.gripper.kind == "parallel" or not fingers, f"--{min(fingers, default='')} needs --gripper parallel"
        )
        return blank


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
