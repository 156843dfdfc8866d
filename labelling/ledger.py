"""The label file that `label` keeps: one row a picture, and who gave its label."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from muntin.files.cache import files_state
from muntin.files.errors import require
from muntin.files.picture_labels import (
    TABLE,
    TABLE_FORMAT,
    UNUSABLE,
    Entry,
    Finder,
    class_name,
    in_order,
    is_models,
    read_rows,
)
from muntin.files.tables import path_cell, write_table

REVIEW = "review.csv"
COLUMNS = ("file", "label", "source", "confidence", "usable", "reason", "guess", "building", "city", "split")
"""Those for people. The rest, below, let the next round tell what has changed."""
OWN_COLUMNS = ("given", "checked", "digest", "classes", "muntin_format")


@dataclass
class Line:
    """What is kept of one picture between rounds.

    Attributes:
        label: A person's label, or nothing.
        given: The label that the pictures' own folder or table gave it when last read.
        checked: A person has answered a review of it, so it is not doubted again.
        digest: Of the file, by which it is found again after a move.
        building, city: From the pictures' own folder or table, or else as a person entered them.
        notes: Cells of columns that a person added.
    """

    label: str = ""
    given: str = ""
    checked: bool = False
    digest: str = ""
    building: str = ""
    city: str = ""
    notes: dict[str, str] = field(default_factory=dict)


class Ledger:
    """People's labels, from the pictures' folder and from the files in `folder`. The latest change to one counts.

    Attributes:
        lines: By picture. A labelled picture that has gone keeps its line.
        classes: In order.
    """

    def __init__(self, folder: Path, entries: Sequence[Entry], digests: Sequence[int], classes: Sequence[str]) -> None:
        self.path, self.review = folder / TABLE, folder / REVIEW
        self._state = self._files()
        self._finder = Finder([entry.name for entry in entries])
        self.lines: dict[str, Line] = {}
        self._declared = {class_name(name) for name in classes}
        given = {entry.label for entry in entries if not entry.by_model}
        earlier = self._read_table() if self.path.exists() else set()
        self.classes = in_order((self._declared | given | earlier) - {"", UNUSABLE})
        for name, line in self.lines.items():
            self._check(line.label, name, self.path)
        if self.review.exists():
            for row in read_rows(self.review, ("file", "label")):
                if label := class_name(row["label"]):
                    line = self.lines.setdefault(self._name(row, self.review), Line())
                    line.label, line.checked = self._check(label, row["file"], self.review), True
        self._follow(entries, digests)
        used = self._declared | given | {line.label for line in self.lines.values()}
        self.classes = [name for name in self.classes if name in used]

    def _read_table(self) -> set[str]:
        """Fill `lines`, and return the classes that earlier rounds knew."""
        known = set()
        for row in read_rows(self.path, ("file", "label")):
            require("muntin_format" in row, f"{self.path}: not written by `label`, so it is kept; choose another --out")
            label = "" if is_models(row) else class_name(row["label"])
            if not label and row.get("usable", "").lower() == "false" and not row.get("reason"):
                label = UNUSABLE  # The model always gives its reason.
            line = Line(label, class_name(row.get("given", "")), row.get("checked", "").lower() == "true")
            line.digest, line.building, line.city = (row.get(key, "") for key in ("digest", "building", "city"))
            line.notes = {key: cell for key, cell in row.items() if key and key not in COLUMNS + OWN_COLUMNS}
            earlier = self.lines.setdefault(self._name(row, self.path), line)
            both = {earlier.label, label} - {""}
            require(len(both) < 2, f"{self.path}: {row['file']} has two rows, with different labels")
            earlier.label = earlier.label or label
            known |= {class_name(row.get("guess", "")), line.given}
            self._declared.update(map(class_name, row.get("classes", "").split("|")))
        return known

    def _follow(self, entries: Sequence[Entry], digests: Sequence[int]) -> None:
        """Carry lines over to pictures that have moved, and take the labels that changed in the pictures' folder."""
        gone = {line.digest: name for name, line in self.lines.items() if name not in self._finder.names}
        for entry, number in zip(entries, digests, strict=True):
            digest, given = f"x{number % 2**64:016x}", "" if entry.by_model else entry.label
            if entry.name not in self.lines:
                self.lines[entry.name] = self.lines.pop(gone.pop(digest)) if digest in gone else Line()
            line = self.lines[entry.name]
            if given != line.given and (given or line.label == line.given):
                line.label, line.checked = given, bool(line.label and given)
            line.given, line.digest = given, digest
            line.building, line.city = entry.building or line.building, entry.city or line.city

    def _name(self, row: dict[str, str], table: Path) -> str:
        require(row["file"], f"{table}: a row has no file")
        name = row["file"].removeprefix("./")
        # A row that we wrote names its picture exactly. Another of that name, elsewhere, is not the same one.
        return name if row.get("muntin_format") or name in self.lines else self._finder.find(name, table) or name

    def _check(self, label: str, name: str, table: Path) -> str:
        choices = [*self.classes, UNUSABLE]
        require(
            label in ("", *choices),
            f"{table}: {name} has the label {label!r}. Use {', '.join(choices)}, or add a class with --classes",
        )
        return label

    def write(self, cells: dict[str, dict[str, object]]) -> None:
        """Write the table. `cells` has each picture's other columns, and its label where no person gave one."""
        require(self._files() == self._state, f"{self.path.parent}: a table was saved during this round; run it again")
        notes = list(dict.fromkeys(key for line in self.lines.values() for key in line.notes))
        header, rows = [*COLUMNS, *notes, *OWN_COLUMNS], []
        for name, line in self.lines.items():
            if name in cells or line.label or any(line.notes.values()):
                row = cells.get(name, {}) | ({"label": line.label, "source": "person"} if line.label else {})
                row |= {"file": path_cell(name), "given": line.given, "checked": "true" * line.checked}
                row |= {"digest": line.digest, "muntin_format": TABLE_FORMAT, **line.notes}
                row |= {"building": line.building, "city": line.city}
                rows.append([row.get(column) for column in header])
        rows[0][header.index("classes")] = "|".join(in_order(self._declared - {""}))
        write_table(self.path, header, rows)

    def _files(self) -> str:
        return files_state(path for path in (self.path, self.review) if path.exists())
