"""Street addresses, as they are compared and as they are sent."""

import re
import unicodedata

UNIT = re.compile(r"[\s,]*(#|\b(apt|apartment|unit|ste|suite)\b\.?\s*#?)\s*(\w?\d[\w-]*|\w)\b", re.IGNORECASE)
_PAIRS = (
    "street:st avenue:ave av:ave boulevard:blvd bl:blvd drive:dr road:rd lane:ln court:ct place:pl circle:cir "
    "terrace:ter highway:hwy parkway:pkwy square:sq trail:trl way:wy north:n south:s east:e west:w northeast:ne "
    "northwest:nw southeast:se southwest:sw saint:st mount:mt first:1 second:2 third:3 fourth:4 fifth:5"
)
SHORT = dict(pair.split(":") for pair in _PAIRS.split())


def without_unit(address: str) -> str:
    return UNIT.sub("", address).strip(" ,")


def has_unit(address: str) -> bool:
    return bool(UNIT.search(address))


def address_keys(address: str) -> list[str]:
    """What the spellings of one address share: one key for each house number, as 3120/3122 has two.

    An address with no house number, or the number 0, has none. Whatever follows a comma is taken for the town.
    """
    street = unicodedata.normalize("NFKD", without_unit(address).lower().replace("½", " 1/2")).partition(",")[0]
    number = r"\d+[a-z]?(?: 1/2)?"
    numbers = rf"{number}(?:\s*[/&-]\s*{number})*"
    found = re.fullmatch(rf"(?P<numbers>{numbers})\s+(?P<name>.+)", street.strip())
    found = found or re.fullmatch(rf"(?P<name>.+?)\s+(?P<numbers>{numbers})", street.strip())
    if not found:
        return []
    words = [
        re.sub(r"^0*(\d+)(st|nd|rd|th)$", r"\1", word)
        for word in re.findall(r"\w+", re.sub(r"[.'\u0300-\u036f]", "", found["name"]))
    ]
    name = " ".join(SHORT.get(word, word) for word in words)
    # A hyphen may be part of one number, as in Queens.
    houses = (house.lstrip("0") for house in re.findall(rf"{number}(?:-{number})*", found["numbers"]))
    return [f"{house} {name}" for house in houses if house]
