"""The `facade` command. It needs no Lightning, which keeps its start quick."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from muntin.facade.boxes import GivenBoxes
from muntin.facade.describe import Grouping
from muntin.facade.inputs import SCENE, TABLE, Input, find_inputs, stem_of_image
from muntin.facade.outputs import WRITERS, Result
from muntin.facade.rebuild import from_scene
from muntin.facade.scene import Scene
from muntin.facade.settings import STOREY, Settings
from muntin.facade.summary import summary
from muntin.facade.table import write_windows
from muntin.files.errors import InputError, require
from muntin.files.folders import out_folder
from muntin.files.options import numbers

log = logging.getLogger(__name__)

ALIASES = {"collada": ["dae"], "gml": ["citygml"], "all": list(WRITERS)}


def facade(
    source: str,
    *,
    out: str | None = None,
    formats: list[str] | str = "glb",
    boxes: str | None = None,
    group: Grouping = True,
    corners: list[float] | str | None = None,
    width: float | None = None,
    height: float | None = None,
    storey_height: float = STOREY,
    up: Literal["y", "z"] | None = None,
    unit: float | None = None,
    detector: str = "detector",
    reader: str = "reader",
    device: str | None = None,
) -> dict[str, Scene]:
    """Find the windows on photos or textured models, and write 3D models in which they are real and editable.

    Args:
        source: A photo; an OBJ, glTF, GLB, CityJSON or CityGML model; a `.scene.json`, to build it with its edits;
            or a folder of one of these.
        out: The folder to write to; by default a new one under runs/.
        formats: Any of glb, dae, obj, cityjson and citygml, with commas between; or all. The GLB is always written.
        boxes: A folder of LabelImg files, paired by stem, whose boxes replace the detector's.
        group: Whether alike windows answer for each other and line up. With `names`, boxes of one name are a cluster.
        corners: The wall's four corners on a slanted photo, in pixels and in any order: x,y,x,y,x,y,x,y.
        width: The width in metres of what a photo shows, or of the wall within its corners.
        height: Its height in metres.
        storey_height: With no width or height, a photo's rows of windows are taken to be this many metres apart.
        up: An OBJ file's up axis; by default the one that its walls stand along.
        unit: The unit of an OBJ or glTF file, in metres: 0.01 for centimetres. By default 1.
        detector: A checkpoint of `detector.yaml`; by default the shipped weights.
        reader: A checkpoint of `reader.yaml` or `sgan.yaml`; by default the shipped weights.
        device: Such as cpu or cuda:1. By default a GPU, if any.

    Returns:
        Each input's scene, by its stem. If an input fails, the others are written, and then this raises.
    """
    for name, value in {"width": width, "height": height, "storey_height": storey_height, "unit": unit}.items():
        require(value is None or 0 < value < math.inf, f"--{name} must be a length above 0, in metres")
    folder, points = out_folder(out, "facade"), numbers(corners, "corners", 8)
    jobs, quad = find_inputs(Path(source).expanduser(), folder), np.reshape(points, (4, 2)) if points else None
    given = GivenBoxes(Path(boxes).expanduser() if boxes else None)
    settings = Settings(folder, _formats(formats), given, group, quad, width, height, storey_height, up, unit)
    _check(jobs, settings)

    scenes, failures = {}, []
    try:
        for job, result in zip(jobs, _work(jobs, settings, detector, reader, device), strict=True):
            if isinstance(result, Result):
                scenes[job.stem], line = result.scene, summary(result, settings)
            else:
                require(len(jobs) > 1, str(result))
                failures.append(line := str(result))
            log.info("%s: %s", job.stem, line)
    finally:
        if scenes:
            write_windows(folder, scenes)
    if given.unused:
        log.info(
            "Label files that match no picture: %d, such as %s", len(given.unused), given.files[min(given.unused)][0]
        )
    if scenes:
        suffixes = [*(WRITERS[name].suffix for name in settings.formats), SCENE, ".png"]
        files = ", ".join((next(iter(scenes)) if len(scenes) == 1 else "*") + suffix for suffix in suffixes)
        log.info("Wrote %s: %s, %s%s", folder, files, TABLE, ", boxes/" * (folder / "boxes").is_dir())
    require(not failures, f"no model for {len(failures)} of {len(jobs)} inputs; first: {failures and failures[0]}")
    return scenes


def _check(jobs: Sequence[Input], settings: Settings) -> None:
    """Refuse options that do not suit the inputs, before any work."""
    kinds, given, table = {job.kind for job in jobs}, settings.given.files, settings.folder / TABLE
    sized = settings.corners is not None or settings.width or settings.height
    require("photo" in kinds or not sized, "--corners, --width and --height are for photos, not for models or scenes")
    require(kinds & {"obj", "gltf"} or not (settings.up or settings.unit), "--up and --unit are for OBJ and glTF")
    regrouped = given or settings.group is not True
    require("scene" not in kinds or not regrouped, "a scene has its windows; leave out --boxes and --group")
    require(given or settings.group != "names", "--group names takes the clusters from the names of the --boxes")
    paired = {job.stem.lower() for job in jobs} & {*given, *map(stem_of_image, given)}
    require(paired or not given, f"--boxes: no label file has the stem of an input, such as {jobs[0].stem}.xml")
    ours = not table.exists() or any(settings.folder.glob(f"*{SCENE}"))
    require(ours, f"{table}: it would be overwritten; choose another --out")


def _formats(formats: list[str] | str) -> list[str]:
    asked = re.findall(r"[^\s,\[\]]+", (formats if isinstance(formats, str) else ",".join(formats)).lower())
    names = [name for word in ("glb", *asked) for name in ALIASES.get(word, [word])]
    for name in names:
        require(name in WRITERS, f"--formats: {name!r} is not one of {', '.join(WRITERS)} or all")
    return list(dict.fromkeys(names))


def _work(
    jobs: Sequence[Input], settings: Settings, detector: str, reader: str, device: str | None
) -> Iterator[Result | InputError]:
    """Each input's result. Each core takes whole photos, and a model's walls are shared out."""
    if jobs[0].kind == "scene":
        return (_attempt(from_scene, job, settings) for job in jobs)

    from muntin.facade.eyes import Eyes
    from muntin.facade.pipeline import from_model, from_photo
    from muntin.networks.hardware import find_devices, keep_freed_memory
    from muntin.networks.inference import run_batches

    keep_freed_memory()
    eyes = Eyes(detector, reader).to(find_devices(device)[0])
    read = from_photo if jobs[0].kind == "photo" else from_model
    if read is from_model or len(jobs) == 1:
        return (_attempt(read, job, settings, eyes) for job in jobs)
    return run_batches([eyes], jobs, list, lambda eyes, some: [_attempt(read, some[0], settings, eyes)], None, (1, 1))


def _attempt(work: Callable[..., Result], *arguments: Any) -> Result | InputError:
    try:
        return work(*arguments)
    except InputError as error:
        return error.with_traceback(None)  # Its frames hold pictures.
