"""The export "CVAT for images 1.1". Its `meta` holds people's names and addresses, so only the labels are read."""

from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

import cv2
import numpy as np

from muntin.files.cvat import frames
from muntin.files.cvat.frames import Export, Frame, Patch, Shape
from muntin.files.errors import require
from muntin.files.xml import number, read_xml

AREAS = ("polygon", "box", "ellipse", "mask", "cuboid")


def read_for_images(paths: list[Path]) -> Export:
    """One export from these files. An image with no `subset` takes its file's name as one."""
    roots = {path: read_xml(path, limit=frames.MAX_BYTES) for path in paths}
    for path, root in roots.items():
        require(root.tag == "annotations", f"{path}: not a CVAT export (its root is <{root.tag}>, not <annotations>)")
        require(root.find("track") is None, f'{path}: this is "CVAT for video"; export as "CVAT for images 1.1"')
    declared = [label for root in roots.values() for label in root.iterfind("meta/*/labels/label")]
    used = {
        frames.class_name(shape.get("label", ""))
        for root in roots.values()
        for kind in AREAS
        for shape in root.iter(kind)
    }
    names = [
        frames.class_name(label.findtext("name", ""))
        for label in declared
        if label.findtext("type", "any") in (*AREAS, "any", "rectangle")
    ]
    export = Export(frames.with_background([*names, *sorted(used - set(names))]))
    for path, root in roots.items():
        for image in root.iterfind("image"):
            what = f"{path}: {(name := image.get('name', ''))}"
            width, height = (int(number(path, image.get(key), f"the {key} of {name}")) for key in ("width", "height"))
            shapes = []
            for shape in image:
                if shape.tag not in AREAS:
                    export.notes[f"shapes of the kind {shape.tag} are no areas, and are left out"] += 1
                    continue
                if shape.tag == "cuboid":
                    export.notes["cuboids are filled to their outline, hidden parts too"] += 1
                z, group = (int(number(path, shape.get(key, "0"), f"a {key}")) for key in ("z_order", "group_id"))
                shapes.append(
                    Shape(frames.class_name(shape.get("label", "")), partial(_fill, path, name, shape), z, group)
                )
            paint = frames.painter(what, (width, height), shapes, export.classes)
            export.frames.append(Frame(name, image.get("subset", path.stem), (path,), paint))
    return export


def _fill(path: Path, name: str, shape: Element, size: tuple[int, int]) -> Patch:
    def values(*keys: str) -> list[float]:
        return [number(path, shape.get(key), f"{key} of a {shape.tag} in {name}") for key in keys]

    rotation = values("rotation")[0] if "rotation" in shape.attrib else 0
    if shape.tag == "mask":
        left, top, width, height = map(int, values("left", "top", "width", "height"))
        if not 0 <= width * height <= 4 * size[0] * size[1]:
            raise ValueError("it is far larger than the photo")
        return left, top, frames.from_runs(np.array(shape.get("rle", "").split(","), np.int64), (height, width))
    if shape.tag == "polygon":
        outline = np.array([point.split(",") for point in shape.get("points", "").strip("; ").split(";")], float)
        if outline.shape[1] != 2:
            raise ValueError("its points are not pairs of x,y")
    elif shape.tag == "box":
        outline = frames.box_outline(*values("xtl", "ytl", "xbr", "ybr"), rotation)  # type: ignore[call-arg]
    elif shape.tag == "ellipse":
        angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
        ring = np.column_stack([np.cos(angles), np.sin(angles)]) * values("rx", "ry")
        outline = frames.turned(np.array(values("cx", "cy")), ring, rotation)
    else:
        corners = [
            values(f"x{corner}{face}", f"y{corner}{face}") for face in "12" for corner in ("tl", "bl", "tr", "br")
        ]
        outline = cv2.convexHull(np.array(corners, np.float32))[:, 0].astype(float)
    return frames.fill_polygons([outline], size)
