"""`plan.json`. Lengths are in metres, and positions are in the robot's frame."""

import json
import math
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from muntin.files.atomic import write_text
from muntin.files.documents import read_json
from muntin.files.errors import InputError, require
from muntin.grammar.house import Cell, House, Part

FORMAT = 1
MAX_CUBES = 5000

Point = tuple[float, float, float]


def _in_metres(length: float) -> float:
    if not 0 < length < 1:
        raise ValueError(f"{length:g} is not between 0 and 1; lengths are in metres")
    return length


Length = Annotated[float, AfterValidator(_in_metres)]
_Index = Annotated[int, Field(ge=-1000, le=1000)]


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Gripper(_Record):
    """A suction cup or two parallel fingers, under a body whose lower end is `reach` above the cube's top.

    Attributes:
        kind: How it holds a cube.
        cup_diameter: Of the suction cup.
        finger_width: Of a finger, along the face that it holds.
        finger_thickness: Of a finger, away from that face.
        clearance: The room that each finger needs to let go.
        body_width: Of the square that holds the body, seen from above.
        reach: From the top of the held cube up to the body.
    """

    kind: Literal["suction", "parallel"] = "suction"
    cup_diameter: Length = 0.02
    finger_width: Length = 0.02
    finger_thickness: Length = 0.008
    clearance: Length = 0.004
    body_width: Length = 0.08
    reach: Length = 0.06


class RobotFrame(_Record):
    """Where the lattice's origin lies in the robot's frame, and its turn about z in degrees."""

    origin: Point = (0, 0, 0)
    yaw: float = 0

    @property
    def rotation(self) -> np.ndarray:
        c, s = math.cos(math.radians(self.yaw)), math.sin(math.radians(self.yaw))
        return np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])


class Placing(_Record):
    """Lower the cube straight down until its centre is at `set_down`, let go, and then push it by `push`, if any."""

    method: Literal["suction", "grip", "set_down_and_push"]
    set_down: Point
    finger_axis: Point | None = None
    push: Point | None = None


class Cube(_Record):
    cell: tuple[_Index, _Index, Annotated[int, Field(ge=0, le=1000)]]
    part: Annotated[Part, BeforeValidator(lambda name: str(name).strip().lower())]
    inferred: bool = False


class Step(Cube):
    """`position` is the cube's centre, and `orientation` a quaternion as x, y, z, w."""

    position: Point
    orientation: tuple[float, float, float, float]
    place: Placing


class NextView(_Record):
    """A further photo, by its angles in degrees on the lattice, and the hidden cells that it would settle."""

    azimuth: int
    elevation: int
    settles: list[Cell]


class PhotoRecord(_Record):
    """A photo's direction in degrees, and the share of its cubes' pixels that the house explains."""

    name: str
    azimuth: float
    elevation: float
    agreement: float


class Progress(_Record):
    """Work so far against a target. The steps begin once `wrong` and `in_the_way` are taken off, in their order."""

    standing: list[Cube]
    missing: list[Cell]
    wrong: list[Cell]
    in_the_way: list[Cell]
    unverified: list[Cell]


class Plan(_Record):
    format: int = FORMAT
    confident: bool = True
    doubts: list[str] = []
    cube_size: Length = 0.05
    robot_frame: RobotFrame = RobotFrame()
    gripper: Gripper = Gripper()
    cameras: Literal["calibrated", "estimated"] = "estimated"
    trained_on: str = ""
    photos: list[PhotoRecord] = []
    progress: Progress | None = None
    steps: list[Step] = []
    hidden_cells: list[Cell] = []
    next_views: list[NextView] = []

    @property
    def cubes(self) -> list[Cube]:
        """Those that stand already, and those of the steps."""
        return [*(self.progress.standing if self.progress else []), *self.steps]

    @classmethod
    def read(cls, path: Path | str) -> Plan:
        return read_json(Path(path), cls)

    def write(self, path: Path) -> None:
        """Save atomically, with a line for each step."""
        lines = []
        for key, value in self.model_dump(mode="json", exclude_none=True).items():
            listed = value and isinstance(value, list) and isinstance(value[0], dict)
            text = "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]" if listed else json.dumps(value)
            lines.append(f'  "{key}": {text}')
        write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")


class _Standing(_Record):
    standing: list[Cube] = Field(max_length=MAX_CUBES)


class Design(_Record):
    """What a plan builds. It is all that a target needs, so one can be written by hand."""

    format: int = FORMAT
    doubts: list[str] = []
    cube_size: Length | None = None
    robot_frame: RobotFrame | None = None
    gripper: Gripper | None = None
    cameras: Literal["calibrated", "estimated"] = "estimated"
    trained_on: str = ""
    photos: list[PhotoRecord] = []
    progress: _Standing | None = None
    steps: list[Cube] = Field(max_length=MAX_CUBES)
    hidden_cells: list[Cell] = Field([], max_length=MAX_CUBES)

    @property
    def house(self) -> House:
        return House({cube.cell: cube.part for cube in self.steps})


def read_design(path: Path) -> Design:
    """The house of a `plan.json`, with the cubes that stand already among its steps."""
    design = read_json(path, Design)
    require(
        design.format == FORMAT, f"{path}: plan format {design.format} needs a newer Muntin; this one reads {FORMAT}"
    )
    design.steps = [*(design.progress.standing if design.progress else []), *design.steps]
    require(design.steps, f"{path}: the plan has no cubes")
    try:
        house = design.house
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    require(len(house.cubes) == len(design.steps), f"{path}: a cell is named twice")
    require(np.ptp(house.cells, axis=0).max() < 64, f"{path}: over the limit of 64 cells a side")
    return design
