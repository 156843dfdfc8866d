"""Numbers and codes, as tax records and OpenStreetMap write them, in the inventory's terms."""

import datetime
import math
import re
import unicodedata
from collections.abc import Callable, Mapping

import pandas as pd

from muntin.inventory.tables.cells import as_numbers, as_text
from muntin.inventory.vocabulary import VALUES, ZERO_IS_UNKNOWN

OCCUPANCIES = {"RES": 6, "COM": 10, "IND": 6, "AGR": 1, "REL": 1, "GOV": 2, "EDU": 2}
HAZUS_OCCUPANCIES = [f"{group}{number + 1}" for group, count in OCCUPANCIES.items() for number in range(count)]
HAZUS_STRUCTURES = "W1 W2 S1 S2 S3 S4 S5 C1 C2 C3 PC1 PC2 RM1 RM2 URM MH".split()  # noqa: SIM905

WORDS = {
    "occupancy": {
        "RES1": "single family|one family|sfr|detached|house|bungalow|cottage|cabin",
        "RES2": "mobile home|manufactured( home)?|static caravan",
        "RES3": "multi ?family|(two|three|four) family|apartments?|apts?|condo(minium)?s?|(du|tri|four)plex|flats|"
        "townhouses?|semidetached house|terrace|multiple res",
        "RES4": "hotel|motel|hostel",
        "RES5": "dormitory|barracks|prison|jail",
        "RES6": "nursing home",
        "COM1": "retail|store|shop|supermarket|kiosk|mall",
        "COM2": "warehouse|wholesale",
        "COM3": "repair|service station",
        "COM4": "offices?",
        "COM5": "bank",
        "COM6": "hospital",
        "COM7": "medical|clinic",
        "COM8": "restaurant|bar|clubs?|recreation(al)?|museum|stadium|sports (hall|centre)",
        "COM9": "theat(er|re)|cinema|auditorium",
        "COM10": "parking",
        "AGR1": "agricultur(e|al)|farm auxiliary|barn|stable|cowshed|greenhouse",
        "REL1": "church|cathedral|chapel|mosque|synagogue|temple|religious",
        "GOV1": "government|public|civic|town ?hall",
        "GOV2": "fire station|police",
        "EDU1": "school|kindergarten",
        "EDU2": "university|college",
        "RES": "residential|dwelling",
        "COM": "commercial",
        "IND": "industrial|factory|manufactur(e|ing)",
        "EDU": "education(al)?",
    },
    "structure": {
        "MH": "mobile home|manufactured|h1",
        "URM": "unreinforced masonry",
        "wood": "wood(en)?( frame)?|timber( fram(e|ing))?",
        "steel": "steel( frame)?",
        "concrete": "concrete( frame)?",
        "masonry": "masonry|brick|stone|concrete block|cmu",
    },
    "material": {
        "wood": "wood(en)?|timber( framing)?|clapboard",
        "brick": "bricks?",
        "concrete": "concrete|cement block|cmu",
        "stucco": "stucco|plaster|render",
        "stone": "(sand|lime)?stone|granite",
        "metal": "metal|steel|alumin(um|ium)",
        "glass": "glass",
        "vinyl": "vinyl|plastic",
    },
    "roof_shape": {
        "flat": "flat",
        "gable": "gabled?|saltbox",
        "hip": "hip(ped)?|pyramidal",
        "gambrel": "gambrel",
        "mansard": "mansard",
        "shed": "shed|skillion",
        "dome": "dome|onion|round",
    },
    "soft_story": {"yes": "y|yes|true|1|soft store?y", "no": "n|no|false|0|no[nt] soft store?y"},
}
CLASSES = {name: list(words) for name, words in WORDS.items()}
CLASSES["occupancy"] = [*HAZUS_OCCUPANCIES, "RES", "COM", "IND", "GOV", "EDU"]
CLASSES["structure"] = [*HAZUS_STRUCTURES, "wood", "steel", "concrete", "masonry"]
KINDS = {"wood": "W", "steel": "S", "concrete": "C|PC", "masonry": "RM|URM"}
COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def read_values(name: str, cells: pd.Series, unit: float = 1.0, codes: Mapping[str, object] = {}) -> pd.Series:
    """One attribute's values; missing where a cell says nothing that can be used. `codes` come first."""
    text, kind = as_text(cells), VALUES[name].kind
    plain = {_words(code): value for code, value in codes.items()}
    if kind == "text":
        return text
    if kind == "class":
        return _each(text, lambda cell: plain.get(_words(cell), read_class(name, cell))).astype("str")
    numbers = as_numbers(text)
    written = _each(text.where(numbers.isna()), lambda cell: _read_number(name, cell, unit)).astype(float)
    numbers = (numbers * unit).fillna(written)
    if plain:
        numbers = numbers.mask(
            _each(text, lambda cell: _words(cell) in plain).eq(True),
            _each(text, lambda cell: plain.get(_words(cell))).astype(float),
        )
    return numbers.where(is_possible(name, numbers)).round(2)


def is_possible(name: str, numbers: pd.Series) -> pd.Series:
    """Tables write 0, -1 or 9999 for unknown."""
    low, high = {"year_built": (1000, datetime.date.today().year + 5), "stories": (0, 200)}.get(name, (0, math.inf))
    return numbers.between(low, high) & ((numbers > 0) | (name not in ZERO_IS_UNKNOWN))


def read_class(name: str, cell: str) -> str | None:
    """The one class that a code or some words name. Words of two classes, as in APT/HOTEL, name none."""
    code = re.sub(r"^(RES3)[A-F]$|^([A-Z]{3}\d+)-.*|^([A-Z]+\d|URM)[LMH]$", r"\1\2\3", cell.upper())
    code = {"AGR": "AGR1", "REL": "REL1"}.get(code, code)
    if code in CLASSES[name]:
        return code
    words = _words(cell)
    for meant, pattern in WORDS[name].items():
        if re.fullmatch(pattern, words):
            return meant
    if name == "soft_story" or re.search(r"\b(non|not|vacant|mixed)\b", words):
        return None
    found = [meant for meant, pattern in WORDS[name].items() if re.search(rf"\b({pattern})\b", words)]
    found = [meant for meant in found if not any(refines(other, meant) for other in found)]
    return found[0] if len(found) == 1 else None


def refines(exact: str, broad: str) -> bool:
    """Whether one class is a kind of another, as COM4 is of COM, and W1 of wood."""
    return exact != broad and not broad[-1].isdigit() and bool(re.fullmatch(rf"({KINDS.get(broad, broad)})\d*", exact))


def _read_number(name: str, cell: str, unit: float) -> float | None:
    cell = cell.lower().replace("½", " 1/2")
    if re.search(r"[<>+]|before|after|pre|post|prior|older|newer|\bto\b(?! \d)", cell):  # A bound is no value.
        return None
    if name == "year_built":
        years = [int(year) for year in re.findall(r"(?<!\d)\d{4}(?!\d)", cell)]
        if len(years) > 1 and not re.fullmatch(r"\d{4} ?(\.\.|-|–|/|to) ?\d{4}", cell):  # Such as a later remodelling.
            return None
        decade = 5 * bool(re.fullmatch(r"~?\d{3}0s", cell))
        return (min(years) + max(years)) // 2 + decade if years and max(years) - min(years) <= 20 else None
    if name == "stories":
        cell = re.sub("|".join(rf"\b{word}\b" for word in COUNTS), lambda word: str(COUNTS.index(word[0]) + 1), cell)
        if re.fullmatch(r"\d+([,;] ?\d+)+", cell):  # The parts of one building.
            return max(map(float, re.findall(r"\d+", cell)))
        found = re.fullmatch(
            r"(\d+\.?\d*)[ -]*(1/2)?[ -]*(stor(e?ys?|ies)|sty|floors?|levels?)?", cell.replace("single", "1")
        )
        return float(found[1]) + 0.5 * bool(found[2]) if found else None
    if name == "height" and (found := re.fullmatch(r"(\d+[.,]?\d*) ?(m|ft|feet|')? ?(?:(\d+)\")?", cell)):
        size = {"m": 1.0, None: unit}.get(found[2], 0.3048)
        return (float(found[1].replace(",", ".")) + float(found[3] or 0) / 12) * size
    return None


def _words(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"^(\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", cell).lower())))


def _each(text: pd.Series, read: Callable[[str], object]) -> pd.Series:
    return text.astype(object).map({cell: read(cell) for cell in text.dropna().unique()})
