"""Pascal VOC XML, as LabelImg saves it."""

from dataclasses import dataclass
from pathlib import Path

from muntin.files.errors import InputError
from muntin.files.pictures import Box
from muntin.files.xml import number, read_xml


@dataclass(frozen=True)
class Annotation:
    """One label file: the picture's size where it states one, and the named boxes in the file's order."""

    size: tuple[int, int] | None
    boxes: list[tuple[str, Box]]


def read_voc(path: Path) -> Annotation:
    """Read a label file. The picture's name inside it is ignored, since it is often another machine's."""
    root = read_xml(path)
    if root.tag != "annotation":
        raise InputError(f"{path}: not a LabelImg file (it starts with <{root.tag}>, not <annotation>)")
    boxes = []
    for position, element in enumerate(root.findall("object"), 1):
        x0, y0, x1, y1 = (
            number(path, element.findtext(f"bndbox/{tag}"), f"{tag} of box {position}")
            for tag in ("xmin", "ymin", "xmax", "ymax")
        )
        boxes.append((element.findtext("name", "").strip(), (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))))
    width, height = (
        round(number(path, root.findtext(f"size/{tag}", "").strip() or "0", f"the {tag}"))
        for tag in ("width", "height")
    )
    return Annotation((width, height) if width and height else None, boxes)
