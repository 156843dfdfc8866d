"""A class for each picture, from class folders or from a table."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from muntin.files.errors import InputError, require
from muntin.files.pictures import SUFFIXES, find_files
from muntin.files.tables import plain_name, read_records

log = logging.getLogger(__name__)

UNUSABLE = "unusable"
"""The label of a picture that does not show what the classes are about. It is never a class."""

LARGEST_BUILDING = 12
"""A folder with more unlabelled pictures than this is a district or a day's work, and not one building."""

TABLE = "labels.csv"
TABLE_FORMAT = 1
SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
NO_LABEL = frozenset(
    {"", "unlabelled", "unlabeled", "unsorted", "to_label", "unknown", "?", "na", "n/a", "#n/a", "nan", "null"}
)
ALIASES = {
    **dict.fromkeys(("filename", "file_name", "path", "file_path", "image", "picture", "photo"), "file"),
    **dict.fromkeys(("class", "category"), "label"),
    **dict.fromkeys(("building_id", "address"), "building"),
    "subset": "split",
}


@dataclass(frozen=True)
class Entry:
    """One picture. `name` is its path below the root, and the other texts are empty where nothing is known."""

    name: str
    label: str = ""
    building: str = ""
    city: str = ""
    split: str = ""
    by_model: bool = False

    @property
    def site(self) -> tuple[str, str]:
        """What the pictures of one building share. One address is found in many cities."""
        return (plain_name(self.city), class_name(self.building)) if self.building else ("/", self.name)


def class_name(text: str) -> str:
    """A label as it is compared, or nothing if it says that there is none. A spreadsheet's 2.0 is 2."""
    name = re.sub(r"^(\d+)[.,]0+$", r"\1", plain_name(text))
    return "" if name in NO_LABEL else name


def in_order(classes: set[str]) -> list[str]:
    """Sorted, with 2 before 10."""
    return sorted(classes, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))


def picture_names(root: Path, *outputs: Path) -> list[str]:
    """The path below `root` of each picture in it, without those in the folders of `outputs`."""
    skip = len(root.parts)
    names = ["/".join(path.parts[skip:]) for path in find_files(root)]
    for output in (output for output in outputs if root.resolve() in output.resolve().parents):
        inside = f"{output.resolve().relative_to(root.resolve()).as_posix()}/"
        names = [name for name in names if not name.startswith(inside)]
    require(names, f"{root}: no pictures here")
    return names


def from_folders(names: Sequence[str]) -> list[Entry]:
    """Read paths as `[split/]class/[building/]picture`. Loose pictures and those in `unlabelled/` have no label."""
    entries, sizes = [], Counter(name.rpartition("/")[0] for name in names)
    for name in names:
        folders = name.split("/")[:-1]
        split = SPLITS[plain_name(folders.pop(0))] if folders and plain_name(folders[0]) in SPLITS else ""
        label = class_name(folders[0]) if folders else ""
        is_building = len(folders) > 1 and (bool(label) or sizes[name.rpartition("/")[0]] <= LARGEST_BUILDING)
        entries.append(Entry(name, label, "/".join(folders) * is_building, split=split))
    return entries


def from_table(table: Path, names: Sequence[str], column: str | None = "label") -> list[Entry]:
    """A table's rows, and then the pictures that it leaves out, with no label.

    With no `column` it gives buildings only, and keeps the rows whose picture is missing.
    """
    entries, missing, finder = [], [], Finder(names)
    for row in read_rows(table, ("file", plain_name(column) if column else "building")):
        label = class_name(row[plain_name(column)]) if column else ""
        if is_models(row) and row.get("usable", "").lower() == "false":
            label = ""
        name = finder.find(row["file"], table)
        if not name and (label or not column):
            missing.append(row["file"] or "a row with no file")
        split = plain_name(row.get("split", ""))
        require(not split or split in SPLITS, f"{table}: {name} has the split {split!r}; use train, val or test")
        if name := name or row["file"] * (not column):
            building, city = (row[key] if class_name(row.get(key, "")) else "" for key in ("building", "city"))
            entries.append(Entry(name, label, building, city, SPLITS.get(split, ""), is_models(row)))
    if missing:
        require(
            len(entries) > len(missing) * (not column),
            f"{table}: none of its files, such as {missing[0]}, is among the pictures",
        )
        log.warning("%s: rows whose picture is missing: %d, such as %s", table, len(missing), missing[0])
    listed = {entry.name for entry in entries}
    return entries + [Entry(name) for name in names if name not in listed]


def read_rows(table: Path, columns: Sequence[str]) -> Iterator[dict[str, str]]:
    """The rows of a label table of a format that this Muntin reads."""
    require(table.is_file(), f"{table}: no such table")
    for row in read_records(table, columns, {name: meant for name, meant in ALIASES.items() if name not in columns}):
        found = class_name(row.get("muntin_format", "")) or str(TABLE_FORMAT)
        require(found == str(TABLE_FORMAT), f"{table}: label format {found} needs a newer Muntin")
        yield row


def is_models(row: dict[str, str]) -> bool:
    """Whether a row's label is a model's. One that was changed from the model's `guess` is a person's correction."""
    changed = "guess" in row and class_name(row["guess"]) != class_name(row.get("label", row["guess"]))
    return plain_name(row.get("source", "")) == "model" and not changed


class Finder:
    """Finds the picture that a table means, though its path is another machine's, in another case, or has no suffix."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = set(names)
        self._by_stem: dict[str, list[str]] = defaultdict(list)

    def find(self, given: str, table: Path) -> str | None:
        """The one picture whose path ends most like `given`."""
        if given in self.names:
            return given
        if not self._by_stem:
            for name in sorted(self.names):
                self._by_stem[PurePosixPath(name.lower()).stem].append(name)
        path = PurePosixPath(given.replace("\\", "/").lower())
        found: dict[int, list[str]] = defaultdict(list)
        for name in self._by_stem.get(path.stem if path.suffix in SUFFIXES else path.name, []):
            own = PurePosixPath(name.lower())
            shared = min(len(own.parts), len(path.parts))
            if own.parts[-shared:-1] == path.parts[-shared:-1] and (
                path.suffix not in SUFFIXES or own.name == path.name
            ):
                found[shared].append(name)
        best = found[max(found)] if found else [None]
        if len(best) > 1:
            raise InputError(f"{table}: {given} could be {best[0]} or {best[1]}; give its path below the folder")
        return best[0]
