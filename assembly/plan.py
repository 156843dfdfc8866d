"""The `plan` command. It needs no Lightning, which keeps its start quick."""

import logging
from pathlib import Path
from typing import Literal

from muntin.assembly.document import Plan, read_design
from muntin.assembly.instructions import write_glb, write_instructions
from muntin.assembly.options import Options
from muntin.assembly.planner import make_plan
from muntin.assembly.reader import HouseReader, listing, photos_in
from muntin.assembly.recover import Recovered
from muntin.files.errors import InputError, MuntinError, require
from muntin.files.folders import out_folder
from muntin.files.options import numbers
from muntin.files.words import counted

log = logging.getLogger(__name__)

FILE = "plan.json"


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
    tool = {"kind": gripper, "cup_diameter": cup_diameter, "body_width": body_width, "reach": reach}
    tool |= {"finger_width": finger_width, "finger_thickness": finger_thickness, "clearance": clearance}
    options = Options(cube_size, {"origin": numbers(origin, "origin", 3), "yaw": yaw}, tool)
    if source.is_file():
        require(not target, f"{source}: --target needs a folder with photos of the work so far")
        return _finish(_plan_again(source, options, folder), [], folder, batch=False)

    design, turns = read_design(Path(target).expanduser()) if target else None, numbers(angles, "angles")
    options.blank(design)  # Bad options are refused once, and before any work.
    houses = _houses(source, folder)
    if target:
        _spare(Path(target).expanduser(), [folder / name for name in houses])
    reader, batch = HouseReader(ckpt_path, device), source not in houses.values()
    plans, failures = {}, []
    for name, house in houses.items():
        try:
            plans[name] = _write(folder / name, *reader.plan(house, options, turns, design))
        except InputError as error:
            if not batch:
                raise
            failures.append(str(error))
            log.info("%s: no plan: %s", name, error)
    return _finish(plans, failures, folder, batch)


def _houses(source: Path, out: Path) -> dict[str, Path]:
    """`source` if it has photos, or else the folders below it that do. Beside several, two pictures are strays."""
    below = [path for path in listing(source) if path.is_dir() and path.resolve() != out.resolve()]
    houses, own = {path.name: path for path in below if photos_in(path)}, photos_in(source)
    if own and not (len(own) <= 2 and len(houses) > 1):
        houses, skipped = {source.resolve().name if source.name in ("", "..") else source.name: source}, [*houses]
    else:
        skipped = [path.name for path in (*own, *below) if path.name not in houses]
    hint = f"; to plan it again, name {source / FILE}" * (source / FILE).is_file()
    require(houses, f"{source}: no photos here, nor in the folders just below{hint}")
    if skipped:
        log.info("Not read: %s%s", ", ".join(skipped[:10]), " and more" * (len(skipped) > 10))
    return houses


def _plan_again(source: Path, options: Options, out: Path) -> dict[str, Plan]:
    require(source.suffix.lower() == ".json", f"{source}: give the folder that holds the house's photos")
    design, name = read_design(source), source.resolve().parent.name if source.name == FILE else source.stem
    require(not design.progress, f"{source}: this plans the rest of a house; plan its photos again, with --target")
    _spare(source, [out / name])
    inferred = {cube.cell for cube in design.steps if cube.inferred}
    found = Recovered(design.house, inferred, design.hidden_cells, doubts=design.doubts)
    made = make_plan(found, options.blank(design))
    made.cameras, made.trained_on, made.photos = design.cameras, design.trained_on, design.photos
    return {name: _write(out / name, made, found)}


def _spare(source: Path, folders: list[Path]) -> None:
    written = {(folder / FILE).resolve() for folder in folders}
    require(source.resolve() not in written, f"{source}: the new plan would overwrite it; choose another --out")


def _write(folder: Path, made: Plan, found: Recovered) -> Plan:
    write_instructions(folder / "instructions.html", folder.name, made, found.house, found.comparisons)
    if made.cubes:
        write_glb(folder / "house.glb", made)
    else:
        (folder / "house.glb").unlink(missing_ok=True)
    made.write(folder / FILE)
    log.info("%s (%s cameras): %s", folder.name, made.cameras, _summary(made))
    return made


def _summary(made: Plan) -> str:
    line = f"{counted(len(made.steps), 'step')}, {sum(step.inferred for step in made.steps)} inferred"
    if work := made.progress:
        line = f"{len(work.missing)} missing, {len(work.wrong)} wrong, {counted(len(made.steps), 'step')} to go"
    for view in made.next_views[:1]:
        line += f"; {counted(len(made.hidden_cells), 'cell')} out of sight"
        line += f" (next photo: {view.azimuth}° round, {view.elevation}° up)"
    return line if made.confident else f"DOUBTFUL: {'; '.join(made.doubts)}"


def _finish(plans: dict[str, Plan], failures: list[str], folder: Path, batch: bool) -> dict[str, Plan]:
    doubtful = {name: made for name, made in plans.items() if not made.confident}
    if plans:
        tally = f"{counted(len(plans), 'house')}, {len(doubtful)} doubtful"
        files = f"{FILE}, instructions.html" + ", house.glb" * any(made.cubes for made in plans.values())
        log.info("Wrote %s: %s", f"{folder} ({tally})" if batch else folder / next(iter(plans)), files)
    if failures:
        raise InputError(f"no plan for {len(failures)} of {len(failures) + len(plans)} houses; first: {failures[0]}")
    if doubtful and not batch:
        ((name, made),) = doubtful.items()
        raise MuntinError(f"{name}: no confident plan: {'; '.join(made.doubts)}")
    return plans
