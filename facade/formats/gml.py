"""What the CityGML reader and writer share: names, and reading a file one member at a time."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from muntin.files.errors import require

NAMESPACES = {
    "core": "http://www.opengis.net/citygml/2.0",
    "bldg": "http://www.opengis.net/citygml/building/2.0",
    "app": "http://www.opengis.net/citygml/appearance/2.0",
    "gen": "http://www.opengis.net/citygml/generics/2.0",
    "gml": "http://www.opengis.net/gml",
    "xlink": "http://www.w3.org/1999/xlink",
}
CORE, BLDG, APP, GEN, GML, XLINK = (f"{{{address}}}" for address in NAMESPACES.values())
ID, HREF = f"{GML}id", f"{XLINK}href"

ROLES = tuple(f"{name}Surface" for name in ("Wall", "Roof", "Ground", "Closure", "OuterCeiling", "OuterFloor"))
"""The kinds of a building's outer surfaces."""

Element = Any


def name_of(element: Element) -> str:
    return str(element.tag.rpartition("}")[2])


def members(path: Path, root: dict[str, Any] | None = None) -> Iterator[Element]:
    """The children of the file's root, of which only one is in memory. `root` gets its `nsmap` and `attrib`."""
    # Real files use prefixes that they never declare. That one error is mended, and any other is refused.
    with path.open("rb") as file:
        events = etree.iterparse(
            file, ("start", "end"), recover=True, resolve_entities=False, remove_comments=True, remove_pis=True
        )
        depth = 0
        for event, element in events:
            if event == "start" and not depth:
                require(not element.getroottree().docinfo.doctype, f"{path}: a CityGML file has no DOCTYPE")
                require(name_of(element) == "CityModel", f"{path}: not a CityGML file")
                require(
                    element.tag == f"{CORE}CityModel",
                    f"{path}: not CityGML 2.0; convert it, with citygml-tools for example",
                )
                (root if root is not None else {}).update(nsmap=element.nsmap, attrib=dict(element.attrib))
            depth += 1 if event == "start" else -1
            if event == "end" and element.tag[0] != "{" and ":" in element.tag:
                element.tag = "{{urn:undeclared:{}}}{}".format(*element.tag.split(":", 1))
            if event == "end" and depth == 1:
                _refuse_errors(events, path)
                yield copy.deepcopy(element)  # Clearing one that Python still points into is slow.
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        _refuse_errors(events, path)


def _refuse_errors(events: Any, path: Path) -> None:
    for error in events.error_log.filter_from_errors():
        require(
            error.type_name == "NS_ERR_UNDEFINED_NAMESPACE",
            f"{path}: not readable as XML (line {error.line}: {error.message})",
        )
