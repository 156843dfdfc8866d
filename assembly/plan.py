"""The `plan` command. It needs no Lightning, which keeps its start quick."""

import logging
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from muntin.assembly import rig
from muntin.assembly.document import Design, Plan, read_design
from muntin.assembly.instructions import write_glb, write_instructions
from muntin.assembly.planner import make_plan
from muntin.assembly.progress import aligned
from muntin.assembly.recover import Recovered, recover
from muntin.assembly.steps import check_gripper
from muntin.assembly.views import look_at, read_photo
from muntin.files.checkpoints import read_checkpoint
from muntin.files.errors import InputError, MuntinError, first_problem, require
from muntin.files.folders import out_folder
from muntin.files.parallel import map_ahead
from muntin.files.picture_labels import in_order
from muntin.files.pictures import SUFFIXES
from muntin.grammar.house import CLASSES
from muntin.networks.hardware import find_devices, keep_freed_memory
from muntin.networks.segmenter import Segmenter

log = logging.getLogger(__name__)

MAX_PHOTOS = 48


def plan(
    photos: str,
    *,
    out: str | None = None,
    angles: list[float] | str | None = None,
    target: str | None = None,
    cube_size: float | None = None,
    origin: list[float] | str | None = None,
    yaw: float | None = None,
    gripper: Literal["suction", "parallel"] | None = None,
    cup_diameter: float | None = None,
    finger_width: float | None = None,
    finger_thickness: float | None = None,
    clearance: float | None = None,
    body_width: float | None = None,
    reach: float | None = None,
    ckpt_path: str = "cubes",
    device: str | None = None,
) -> dict[str, Plan]:
    """Find a house's cubes in its photos, and write `plan.json`, `instructions.html` and `house.glb`.

    Lengths are in metres. Settings that are left out come from the target, if there is one.

    Args:
        photos: A folder with photos of one house, and `cameras.json` if the rig is calibrated; a folder of such
            folders; or a `plan.json`, to plan its house again with other settings.
        out: The folder to write to, with a folder for each house; by default a new one under runs/.
        angles: With no `cameras.json`, roughly where each photo was taken, in the order of their names: 0,30,60,90.
        target: A `plan.json`. The photos then show work so far, and the plan has what is wrong and what remains.
        cube_size: A cube's edge; by default that in `cameras.json`, or 0.05.
        origin: Where the corner of cell (0, 0, 0) lies in the robot's frame, as x,y,z; by default 0,0,0.
        yaw: The lattice's turn about z in the robot's frame, in degrees; by default 0.
        gripper: A suction cup, the default, or two parallel fingers.
        cup_diameter: By default 0.02.
        finger_width: Along the face that a finger holds; by default 0.02.
        finger_thickness: By default 0.008.
        clearance: The room that each finger needs to let go; by default 0.004.
        body_width: Of the gripper's body, seen from above; by default 0.08.
        reach: From the top of the held cube up to that body; by default 0.06.
        ckpt_path: A checkpoint that was trained with `--model.cubes true`; by default the shipped weights.
        device: Such as cpu or cuda:1. By default a GPU, if any.

    Returns:
        Each house's plan, by its folder's name. For one house alone, a doubtful plan is written and then raises.
    """
    source, folder = Path(photos).expanduser(), out_folder(out, "plan")
    require(source.exists(), f"{source}: no such folder")
    sizes = {"cup_diameter": cup_diameter, "finger_width": finger_width, "finger_thickness": finger_thickness}
    sizes |= {"clearance": clearance, "body_width": body_width, "reach": reach}
    frame = {"origin": _numbers(origin, "origin"), "yaw": yaw}
    settings = _Settings(cube_size, frame, {"kind": gripper, **sizes}, read_design(Path(target)) if target else None)
    if source.is_file():
        require(source.suffix.lower() == ".json", f"{source}: give the folder that holds the house's photos")
        require(not target, f"{source}: --target needs photos of the work so far")
        design = read_design(source)
        inferred = {cube.cell for cube in design.steps if cube.inferred}
        found = Recovered(design.house, inferred, design.hidden_cells, doubts=design.doubts)
        blank = (
            _Settings(cube_size, frame, settings.gripper, design)
            .blank(None)
            .model_copy(update={"cameras": design.cameras})
        )
        name = source.resolve().parent.name if source.stem == "plan" else source.stem
        return _finish({name: _write(folder / name, make_plan(found, blank), found)}, [], folder, False)

    settings.blank(None, sized=False)
    batch = not _photos_in(source)
    houses = [path for path in _listing(source) if path.is_dir() and _photos_in(path)] if batch else [source]
    require(houses, f"{source}: no photos here, nor in the folders just below")
    reader, turns = _Reader.load(ckpt_path, device), _numbers(angles, "angles")
    plans, failures = {}, []
    for house in houses:
        try:
            name = house.resolve().name if house.name in ("", "..") else house.name
            plans[name] = _write(folder / name, *reader.plan(house, settings, turns))
        except InputError as error:
            if not batch:
                raise
            failures.append(str(error))
            log.info("%s: no plan: %s", house.name, error)
    return _finish(plans, failures, folder, batch)


@dataclass(frozen=True)
class _Settings:
    """The options, of which those that are None fall to the target's, and then to the defaults."""

    cube_size: float | None
    frame: dict[str, Any]
    gripper: dict[str, Any]
    target: Design | None

    def blank(self, rig_cube_size: float | None, sized: bool = True) -> Plan:
        """A plan with no steps yet. Unless `sized`, the cubes' size is not known yet, and the gripper is not tried."""
        known = (
            self.target.model_dump(include={"cube_size", "robot_frame", "gripper"}, exclude_none=True)
            if self.target
            else {}
        )
        for key, given in (("robot_frame", self.frame), ("gripper", self.gripper)):
            known[key] = known.get(key, {}) | {name: value for name, value in given.items() if value is not None}
        if (size := rig_cube_size if self.cube_size is None else self.cube_size) is not None:
            known["cube_size"] = size
        try:
            blank = Plan.model_validate(known)
        except ValidationError as error:
            raise InputError("--" + re.sub(r"^(robot_frame|gripper)\.", "", first_problem(error))) from None
        if sized:
            check_gripper(blank.gripper, blank.cube_size)
        return blank


@dataclass(frozen=True)
class _Reader:
    network: Segmenter
    trained_on: str

    @classmethod
    def load(cls, path: str, device: str | None) -> "_Reader":
        checkpoint = read_checkpoint(path)
        network = Segmenter.from_checkpoint(checkpoint, path)
        fits = network.cubes and not network.stretch and {name.lower() for name in network.classes} == set(CLASSES)
        require(fits, f"{path}: plan needs a network that was trained with --model.cubes true, on a house's four parts")
        keep_freed_memory()
        return cls(network.to(find_devices(device)[0]), checkpoint["muntin"]["trained_on"])

    def plan(self, house: Path, settings: _Settings, angles: list[float] | None) -> tuple[Plan, Recovered]:
        names, target = [path.name for path in _photos_in(house)], settings.target
        require(len(names) <= MAX_PHOTOS, f"{house}: over the limit of {MAX_PHOTOS} photos of one house")
        cameras = next((rig.read_rig(path, names) for path in _listing(house) if path.name.lower() == rig.FILE), None)
        counted = cameras or not angles or len(angles) == len(names)
        require(counted, f"{house}: has {len(names)} photos, but --angles has {len(angles or ())}")
        blank = settings.blank(cameras.cube_size if cameras else None)
        blank.cameras, blank.trained_on = "calibrated" if cameras else "estimated", self.trained_on
        views = cameras.views if cameras else {}
        read = list(map_ahead(lambda name: read_photo(house / name, views.get(name), blank.cube_size), names, None))
        found = recover(look_at(read, self.network), None if cameras else angles)
        if not found.house.cubes:
            return make_plan(found, blank), found
        if target and not blank.cameras == target.cameras == "calibrated":
            found, blank.cameras = aligned(found, target.house), "estimated"
        return make_plan(found, blank, target), found


def _write(folder: Path, made: Plan, found: Recovered) -> Plan:
    write_instructions(folder / "instructions.html", folder.name, made, found.house, found.comparisons)
    if made.cubes:
        write_glb(folder / "house.glb", made)
    else:
        (folder / "house.glb").unlink(missing_ok=True)
    made.write(folder / "plan.json")
    log.info("%s: %s", folder.name, _summary(made))
    return made


def _summary(made: Plan) -> str:
    line = f"{len(made.steps)} steps ({sum(step.inferred for step in made.steps)} inferred)"
    if work := made.progress:
        line = f"{len(work.missing)} missing, {len(work.wrong)} wrong, {len(made.steps)} steps remain"
    if made.next_views:
        view = made.next_views[0]
        line += (
            f"; {len(made.hidden_cells)} cells out of sight (next photo: {view.azimuth}° round, {view.elevation}° up)"
        )
    return line if made.confident else f"DOUBTFUL: {'; '.join(made.doubts)}"


def _finish(plans: dict[str, Plan], failures: list[str], folder: Path, batch: bool) -> dict[str, Plan]:
    doubtful = {name: made for name, made in plans.items() if not made.confident}
    if plans:
        where = f"{folder} ({len(plans)} houses, {len(doubtful)} doubtful)" if batch else folder / next(iter(plans))
        log.info(
            "Wrote %s: plan.json, instructions.html%s",
            where,
            ", house.glb" * any(made.cubes for made in plans.values()),
        )
    if failures:
        raise InputError(
            f"{len(failures)} of {len(failures) + len(plans)} houses have no plan; the first: {failures[0]}"
        )
    if doubtful and not batch:
        ((name, made),) = doubtful.items()
        raise MuntinError(f"{name}: no confident plan: {'; '.join(made.doubts)}")
    return plans


def _listing(folder: Path) -> list[Path]:
    return [
        folder / name for name in in_order({path.name for path in folder.iterdir() if not path.name.startswith(".")})
    ]


def _photos_in(folder: Path) -> list[Path]:
    return [path for path in _listing(folder) if path.suffix.lower() in SUFFIXES and path.is_file()]


def _numbers(given: list[float] | str | None, option: str) -> list[float] | None:
    if given is None:
        return None
    try:
        numbers = [float(word) for word in (re.split(r"[,;\s]+", given.strip()) if isinstance(given, str) else given)]
    except ValueError:
        numbers = []
    require(numbers and all(map(math.isfinite, numbers)), f"--{option} {given}: not numbers with commas between them")
    return numbers
