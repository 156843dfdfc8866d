"""The label file that `label` keeps: one row a picture, and who gave its label."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from muntin.files.atomic import replacing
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

REVIEW, WRITTEN = "review.csv", ".written.csv"
REVIEW_COLUMNS = ("number", "file", "label", "reason", "guess", "confidence", "labelled_before")
COLUMNS = ("file", "label", "source", "confidence", "usable", "reason", "guess", "building", "city", "split")
"""Those for people. The rest, below, let the next round tell what has changed."""
OWN_COLUMNS = ("kept", "given", "checked", "digest", "classes", "muntin_format")

Row = dict[str, str]


@dataclass
class Line:
    """What is kept of one picture between rounds.

    Attributes:
        label: A person's label, or nothing.
        given: The label that the pictures' own folder or table gave it when last read.
        checked: A person has come back to it, so it is not doubted again.
        digest: Of the file, by which it is found again after a move.
        building, city: From the pictures' own folder or table, or else as a person entered them.
        notes: Cells of columns that a person added.
        changed_in: Where its label was changed since the last round, if it was.
    """

    label: str = ""
    given: str = ""
    checked: bool = False
    digest: str = ""
    building: str = ""
    city: str = ""
    notes: Row = field(default_factory=dict)
    changed_in: str = ""


class Ledger:
    """People's labels: those of the last round, and each change since in `folder`'s tables or among the pictures.

    The last round is read from a hidden copy of its table. From the visible one only edited rows count, so one that
    was filtered, or saved from a window left open since an earlier round, loses nothing.

    Attributes:
        lines: By picture. A labelled picture that has gone keeps its line.
        classes: In order.
    """

    def __init__(self, folder: Path, entries: Sequence[Entry], digests: Sequence[int], classes: Sequence[str]) -> None:
        self.path, self.review, self._written = folder / TABLE, folder / REVIEW, folder / WRITTEN
        self._state = self._files()
        self._finder = Finder([entry.name for entry in entries])
        self._declared = set(map(class_name, classes))
        self._renamed: dict[str, str] = {}
        self.lines: dict[str, Line] = {}
        visible = _rows(self.path)
        ours = all("muntin_format" in row for row in visible)
        require(ours, f"{self.path}: not written by `label`, so it is kept; choose another --out")
        self._restore(_rows(self._written) if self._written.exists() else visible)
        given = {entry.name: "" if entry.by_model else entry.label for entry in entries}
        earlier = {label for line in self.lines.values() for label in (line.label, line.given)} - {""}
        self._known = self._declared | (earlier or set(given.values()))

        self._by_digest = {line.digest: name for name, line in self.lines.items()}
        self._moved: dict[str, str] = {}
        for entry, number in zip(entries, digests, strict=True):
            self._follow(entry, f"x{number % 2**64:016x}")
        self._rename_classes(given)
        for name, label in given.items():
            if label and label != self.lines[name].given:
                self._change(name, label, "the pictures' folder")
            self.lines[name].given = label
        for row in visible:
            self._take_edits(row)
        for row in _rows(self.review):
            name = self._name(row, self.review)
            self.lines[name].notes |= {key: cell for key, cell in _notes(row, REVIEW_COLUMNS).items() if cell}
            if label := class_name(row["label"]):
                self._change(name, label, str(self.review))
        for entry in entries:
            line = self.lines[entry.name]
            line.building, line.city = entry.building or line.building, entry.city or line.city
        used = self._declared | {line.label for line in self.lines.values()}
        self.classes = in_order(used - {"", UNUSABLE})

    def _restore(self, rows: list[Row]) -> None:
        for row in rows:
            self._declared.update(map(class_name, row.get("classes", "").split("|")))
            label, given = (class_name(row.get(key, "")) for key in ("kept", "given"))
            texts = {key: row.get(key, "") for key in ("digest", "building", "city")}
            line = Line(label, given, row.get("checked", "").lower() == "true", notes=_notes(row), **texts)
            self.lines.setdefault(row["file"].removeprefix("./"), line)

    def _follow(self, entry: Entry, digest: str) -> None:
        """Give a picture its line, which may be under the name that it had before."""
        if entry.name not in self.lines:
            before = self._by_digest.get(digest)
            if before in self.lines and before not in self._finder.names:
                self.lines[entry.name], self._moved[before] = self.lines.pop(before), entry.name
        self.lines.setdefault(entry.name, Line()).digest = digest

    def _rename_classes(self, given: dict[str, str]) -> None:
        """Where all that was given one class is now given a new one, every label of that class follows."""
        became: dict[str, set[str]] = {}
        for name, label in given.items():
            became.setdefault(self.lines[name].given, set()).add(label)
        for old, (new, *others) in ((old, list(labels)) for old, labels in became.items()):
            if not others and not {old, new} & {"", UNUSABLE} and new not in self._known - self._declared | {old}:
                self._renamed[old] = new
        self._known |= set(self._renamed.values())
        self._declared -= set(self._renamed)
        for line in self.lines.values():
            line.label, line.given = (self._renamed.get(label, label) for label in (line.label, line.given))

    def _take_edits(self, row: Row) -> None:
        name = self._name(row, self.path)
        line, label = self.lines[name], "" if is_models(row) else class_name(row["label"])
        if not label and row.get("usable", "").lower() == "false" and not row.get("reason"):
            label = UNUSABLE  # The model always gives its reason.
        if label != class_name(row.get("kept", "")):
            self._change(name, label, str(self.path))
        line.checked |= bool(label) and row.get("checked", "").lower() == "true"
        line.notes |= _notes(row)
        line.building, line.city = row.get("building") or line.building, row.get("city") or line.city

    def _name(self, row: Row, table: Path) -> str:
        """The picture that a row means, which then has a line."""
        require(row["file"], f"{table}: a row has no file")
        name = row["file"].removeprefix("./")
        if name not in self.lines and name not in self._moved:
            found = self._by_digest.get(row["digest"]) if row.get("digest") else self._finder.find(name, table)
            require(found or row.get("digest"), f"{table}: {name} is not among the pictures")
            name = found or name
        name = self._moved.get(name, name)
        self.lines.setdefault(name, Line(digest=row.get("digest", "")))
        return name

    def _change(self, name: str, label: str, where: str) -> None:
        line, label = self.lines[name], self._renamed.get(label, label)
        choices = [*in_order(self._known - {"", UNUSABLE, *self._renamed}), UNUSABLE]
        require(
            label in ("", *choices),
            f"{where} gives {name} the label {label!r}. Use {', '.join(choices)}, or add a class with --classes. "
            "New pictures with no label go in unlabelled/",
        )
        require(
            not line.changed_in or line.label == label,
            f"{name} is {line.label or 'unlabelled'} in {line.changed_in} and {label or 'unlabelled'} in {where}; "
            "make them agree",
        )
        line.checked = bool(label) and (line.checked or bool(line.label) or where == str(self.review))
        line.label, line.changed_in = label, where

    def write(self, cells: dict[str, dict[str, object]]) -> None:
        """Write the table. `cells` has each picture's other columns, and its label where no person gave one."""
        require(self._files() == self._state, f"{self.path.parent}: a table was saved during this round; run it again")
        notes = list(dict.fromkeys(key for line in self.lines.values() for key in line.notes))
        header, rows = [*COLUMNS, *notes, *OWN_COLUMNS], []
        for name, line in self.lines.items():
            if name in cells or line.label or any(line.notes.values()):
                row = cells.get(name, {}) | ({"label": line.label, "source": "person"} if line.label else {})
                row |= {"file": path_cell(name), "building": line.building, "city": line.city, **line.notes}
                row |= {"kept": line.label, "given": line.given, "checked": "true" * line.checked}
                row |= {"digest": line.digest, "muntin_format": TABLE_FORMAT}
                rows.append([row.get(column) for column in header])
        rows[0][header.index("classes")] = "|".join(in_order(self._declared - {""}))
        write_table(self._written, header, rows)
        with replacing(self.path) as scratch:
            shutil.copyfile(self._written, scratch)

    def _files(self) -> str:
        return files_state(path for path in (self.path, self.review, self._written) if path.exists())


def _rows(table: Path) -> list[Row]:
    return list(read_rows(table, ("file", "label"))) if table.exists() else []


def _notes(row: Row, ours: Sequence[str] = ()) -> Row:
    return {key: cell for key, cell in row.items() if key and key not in (*COLUMNS, *OWN_COLUMNS, *ours)}
