"""Pascal VOC XML, as LabelImg saves it."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from muntin.files.atomic import write_text
from muntin.files.cache import digest
from muntin.files.errors import InputError
from muntin.files.pictures import Box
from muntin.files.xml import number, read_xml


@dataclass(frozen=True)
class Annotation:
    """One label file: the picture's size where it states one, and the named boxes in the file's order."""

    size: tuple[int, int] | None
    boxes: list[tuple[str, Box]]
    signature: str = ""

    def check_size(self, path: Path, picture: str, size: tuple[int, int]) -> None:
        """Refuse boxes that were drawn on a picture of another size than this one's."""
        if self.boxes and self.size not in (None, size):
            raise InputError(
                f"{path}: made for a picture of {'×'.join(map(str, self.size or ()))} pixels, but {picture}, turned "
                f"upright, has {size[0]}×{size[1]}. If the boxes fit it in LabelImg, save the file again there"
            )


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
    return Annotation((width, height) if width and height else None, boxes, root.findtext("source/database", ""))


def write_voc(
    path: Path, picture: str, size: tuple[int, int], boxes: Iterable[Sequence[float]], names: Sequence[str] = ()
) -> bool:
    """Write named boxes, in whole pixels as LabelImg needs them, unless a file with corrections is there."""
    if path.exists() and not _as_written(path):
        logging.getLogger(__name__).info("%s has corrections, so it is kept. `facade --boxes` uses them", path)
        return False

    def add(parent: Element, tag: str, **values: object) -> Element:
        element = SubElement(parent, tag)
        for name, value in values.items():
            SubElement(element, name).text = str(value)
        return element

    root = Element("annotation")
    SubElement(root, "filename").text = "".join(filter(str.isprintable, picture))
    rounded = [(name, tuple(map(round, box))) for box, name in zip(boxes, names or repeat("window"), strict=False)]
    add(root, "source", database=_signature(rounded))
    add(root, "size", width=size[0], height=size[1], depth=3)
    for name, box in rounded:
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
        add(add(root, "object", name=name, pose="Unspecified", truncated=0, difficult=0), "bndbox", **corners)
    indent(root)
    write_text(path, tostring(root, "unicode") + "\n")
    return True


def _as_written(path: Path) -> bool:
    """Whether a label file is one of `write_voc`'s that nobody has corrected."""
    try:
        annotation = read_voc(path)
    except InputError:
        return False
    return annotation.signature == _signature(annotation.boxes)


def _signature(boxes: Iterable[tuple[str, Sequence[float]]]) -> str:
    return f"Muntin {digest([(name, *map(float, box)) for name, box in boxes])}"
