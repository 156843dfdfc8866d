"""The `facade` command. It needs no Lightning, which keeps its start quick."""

import logging
import math
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from muntin.facade.boxes import GivenBoxes
from muntin.facade.describe import Grouping
from muntin.facade.inputs import SCENE, TABLE, Input, find_inputs
from muntin.facade.outputs import WRITERS, Result
from muntin.facade.rebuild import from_scene
from muntin.facade.scene import Scene
from muntin.facade.settings import Settings
from muntin.files.errors import InputError, require
from muntin.files.folders import out_folder
from muntin.files.options import numbers
from muntin.files.tables import read_table, write_table
from muntin.files.words import counted

log = logging.getLogger(__name__)

CORNERS = ("xmin", "ymin", "xmax", "ymax")
COLUMNS = ("image", *CORNERS, "cluster", "rows", "cols", "transom", "top_cols", "arch", "confidence", "legible")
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
    storey_height: float = 3.3,
    up: Literal["y", "z"] | None = None,
    unit: float = 1.0,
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
        unit: The unit of an OBJ or glTF file, in metres: 0.01 for centimetres.
        detector: A checkpoint of `detector.yaml`; by default the shipped weights.
        reader: A checkpoint of `reader.yaml` or `sgan.yaml`; by default the shipped weights.
        device: Such as cpu or cuda:1. By default a GPU, if any.

    Returns:
        Each input's scene, by its stem. If an input fails, the others are written, and then this raises.
    """
    folder, lengths = (
        out_folder(out, "facade"),
        {"width": width, "height": height, "storey_height": storey_height, "unit": unit},
    )
    for name, value in lengths.items():
        require(value is None or 0 < value < math.inf, f"--{name} must be a length above 0, in metres")
    jobs, points = find_inputs(Path(source).expanduser(), folder), numbers(corners, "corners", 8)
    photos = [job for job in jobs if job.kind == "photo"]
    require(photos or not (points or width or height), "--corners, --width and --height are for photos")
    require(
        jobs[0].kind != "scene" or (not boxes and group is True),
        "a scene has its windows; leave out --boxes and --group",
    )
    require(boxes or group != "names", "--group names takes the clusters from the names of the --boxes")
    given = GivenBoxes(Path(boxes).expanduser() if boxes else None)
    stems = tuple(stem.lower() for job in jobs for stem in (job.stem, job.path.stem))
    paired = any(re.sub(r"-wall\d+$", "", name) in stems or name in stems for name in given.files)
    require(paired or not boxes, f"{boxes}: no label file here has the stem of an input, such as {jobs[0].stem}.xml")
    quad = np.reshape(points, (4, 2)) if points else None
    settings = Settings(folder, _formats(formats), given, group, quad, width, height, storey_height, up, unit)

    results, failures = {}, []
    for job, result in zip(jobs, _work(jobs, settings, detector, reader, device), strict=True):
        if isinstance(result, InputError):
            failures.append(result)
        else:
            results[job.stem] = result
    if len(jobs) == 1 and failures:
        raise failures[0]
    for stem, result in results.items():
        log.info("%s: %s", stem, _summary(result, settings))
    for failure in failures:
        log.info("Failed: %s", failure)
    if results:
        _write_table(folder, {stem: result.scene for stem, result in results.items()})
        suffixes = [*(WRITERS[name].suffix for name in settings.formats), SCENE, ".png"]
        files = ", ".join((next(iter(results)) if len(results) == 1 else "*") + suffix for suffix in suffixes)
        log.info("Wrote %s: %s, %s%s", folder, files, TABLE, ", boxes/" * (folder / "boxes").is_dir())
    require(not failures, f"no model for {len(failures)} of {len(jobs)} inputs; first: {failures and failures[0]}")
    return {stem: result.scene for stem, result in results.items()}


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
    eyes, read = (
        Eyes(detector, reader).to(find_devices(device)[0]),
        from_photo if jobs[0].kind == "photo" else from_model,
    )
    if read is from_model or len(jobs) == 1:
        return (_attempt(read, job, settings, eyes) for job in jobs)
    return run_batches(
        [eyes], jobs, list, lambda eyes, some: [_attempt(read, some[0], settings, eyes)], "Reading façades", (1, 1)
    )


def _attempt(work: Callable[..., Result], *arguments: Any) -> Result | InputError:
    try:
        return work(*arguments)
    except InputError as error:
        return error.with_traceback(None)  # Its frames hold pictures.


def _summary(result: Result, settings: Settings) -> str:
    scene, notes = result.scene, result.notes
    illegible = {cluster.id for cluster in scene.clusters if not cluster.legible}
    line = f"{counted(len(scene.instances), 'window')} in {counted(len(scene.clusters), 'cluster')}"
    if plain := sum(instance.cluster in illegible for instance in scene.instances):
        line += f", {plain:,} illegible"
    if result.unbuilt:
        notes = [f"not built, since they overlap another or leave their wall: {result.unbuilt:,}", *notes]
    if settings.given.files and not result.given:
        notes = ["no label file, so the detector found its windows", *notes]
    if scene.source.kind == "photo":
        stated = settings.width or settings.height or result.rebuilt
        guess = f"storeys of {settings.storey_height:g} m" if scene.instances else "three storeys"
        line += "; {:.1f} × {:.1f} m".format(*scene.walls[0].size) + ("" if stated else f", assuming {guess}")
    else:
        statuses = Counter(wall.status for wall in scene.walls)
        words = {
            "windows": "with windows",
            "no windows": "with none",
            "no texture": "with no texture",
            "hidden": "hidden by a neighbour",
        }
        line += f"; {counted(len(scene.walls), 'wall')}" + ": " * bool(statuses)
        line += ", ".join(f"{count:,} {words.get(status, status)}" for status, count in statuses.most_common())
        if densities := [wall.pixels_a_metre for wall in scene.walls if wall.pixels_a_metre]:
            line += f"; the median wall has {statistics.median(densities):.0f} pixels a metre"
    return "\n  ".join([line, *notes])


def _write_table(folder: Path, scenes: dict[str, Scene]) -> None:
    """The rows of other scenes in the folder stay."""

    def rows() -> Iterator[Sequence[object]]:
        others = {path.name.removesuffix(SCENE) for path in folder.glob(f"*{SCENE}")} - scenes.keys()
        if others and (folder / TABLE).exists():
            earlier = read_table(folder / TABLE, COLUMNS)
            yield from (
                row for row in earlier if row[0] not in scenes and others & {row[0], re.sub(r"-wall\d+$", "", row[0])}
            )
        for stem, scene in scenes.items():
            clusters = {cluster.id: (cluster.structure, int(cluster.legible)) for cluster in scene.clusters}
            for instance in scene.instances:
                (read, legible), box = (
                    clusters[instance.cluster],
                    [int(side) if side == int(side) else side for side in instance.box or ()],
                )
                shape = (
                    read.rows,
                    read.cols,
                    read.transom and round(read.transom, 3),
                    read.top_cols,
                    int(bool(read.arch)),
                )
                image = stem if scene.source.kind == "photo" else instance.wall
                yield image, *(box or ("",) * 4), instance.cluster, *shape, instance.confidence, legible

    write_table(folder / TABLE, COLUMNS, rows())
