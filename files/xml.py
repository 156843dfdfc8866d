"""XML label files, read within limits."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from muntin.files.errors import InputError

MAX_BYTES = 2**24


def read_xml(path: Path, rootless: bool = False, limit: int = MAX_BYTES) -> Element:
    """The root element. `rootless` is for files that are a bare run of elements."""
    if path.stat().st_size > limit:
        raise InputError(f"{path}: over the limit of {limit >> 20} MiB for a label file")
    content = path.read_bytes()
    try:
        root: Element = fromstring(b"<root>" + content + b"</root>" if rootless else content)
    except (ParseError, DefusedXmlException, ValueError, LookupError) as error:
        raise InputError(f"{path}: not readable as XML ({error})") from None
    return root


def number(path: Path, text: str | None, what: str) -> float:
    """A coordinate or size, with a decimal point or comma."""
    try:
        value = float((text or "").replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{path}: {what} is {'missing' if text is None else repr(text.strip()[:40])}, not a number")
    return value
