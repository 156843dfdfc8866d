"""Pascal VOC XML, as LabelImg saves it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from muntin.files.atomic import write_text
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


def write_voc(path: Path, picture: str, size: tuple[int, int], boxes: Iterable[Sequence[float]]) -> None:
    """Write boxes named `window`, in whole pixels as LabelImg needs them."""

    def add(parent: Element, tag: str, **values: object) -> Element:
        element = SubElement(parent, tag)
        for name, value in values.items():
            SubElement(element, name).text = str(value)
        return element

    root = Element("annotation")
    SubElement(root, "filename").text = "".join(filter(str.isprintable, picture))
    add(root, "size", width=size[0], height=size[1], depth=3)
    for box in boxes:
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), map(round, box), strict=True))
        add(add(root, "object", name="window", pose="Unspecified", truncated=0, difficult=0), "bndbox", **corners)
    indent(root)
    write_text(path, tostring(root, "unicode") + "\n")
