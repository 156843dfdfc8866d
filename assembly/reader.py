"""From one house's folder to its plan."""

from pathlib import Path

from muntin.assembly import rig
from muntin.assembly.document import Design, Plan
from muntin.assembly.options import Options
from muntin.assembly.planner import make_plan
from muntin.assembly.progress import on_one_lattice
from muntin.assembly.recover import Recovered, recover
from muntin.assembly.views import look_at, read_photo
from muntin.files.checkpoints import read_checkpoint
from muntin.files.errors import require
from muntin.files.parallel import map_ahead
from muntin.files.picture_labels import in_order
from muntin.files.pictures import SUFFIXES
from muntin.grammar.house import CLASSES
from muntin.networks.frozen import frozen
from muntin.networks.hardware import find_devices, keep_freed_memory
from muntin.networks.segmenter import Segmenter

MAX_PHOTOS = 48


class HouseReader:
    """Holds the network of a checkpoint that finds cubes."""

    def __init__(self, ckpt_path: str, device: str | None) -> None:
        checkpoint = read_checkpoint(ckpt_path)
        network = frozen(Segmenter.from_checkpoint(checkpoint, ckpt_path))
        fits = network.cubes and not network.stretch and {name.lower() for name in network.classes} == set(CLASSES)
        require(fits, f"{ckpt_path}: plan needs a network that was trained with --model.cubes true, on the four parts")
        keep_freed_memory()
        self.network, self.trained_on = network.to(find_devices(device)[0]), checkpoint["muntin"]["trained_on"]

    def plan(
        self, house: Path, options: Options, angles: list[float] | None, target: Design | None
    ) -> tuple[Plan, Recovered]:
        names = [path.name for path in photos_in(house)]
        require(len(names) <= MAX_PHOTOS, f"{house}: over the limit of {MAX_PHOTOS} photos of one house")
        cameras = next((rig.read_rig(path, names) for path in listing(house) if path.name.lower() == rig.FILE), None)
        fitting = cameras or not angles or len(angles) == len(names)
        require(fitting, f"{house}: has {len(names)} photos, but --angles has {len(angles or ())}")
        blank = options.blank(target, cameras.cube_size if cameras else None)
        blank.cameras, blank.trained_on = "calibrated" if cameras else "estimated", self.trained_on
        views = cameras.views if cameras else {}
        photos = list(map_ahead(lambda name: read_photo(house / name, views.get(name), blank.cube_size), names, None))
        found = recover(look_at(photos, self.network), None if cameras else angles)
        if not (target and found.house.cubes):
            return make_plan(found, blank), found
        found, target = on_one_lattice(found, target, bool(cameras))
        return make_plan(found, blank, target), found


def listing(folder: Path) -> list[Path]:
    """What a folder holds, without hidden files, and with 2 before 10."""
    return [folder / name for name in in_order({path.name for path in folder.glob("[!.]*")})]


def photos_in(folder: Path) -> list[Path]:
    return [path for path in listing(folder) if path.suffix.lower() in SUFFIXES and path.is_file()]
