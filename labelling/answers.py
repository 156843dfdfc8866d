"""Answering a round's questions one at a time. Each answer is an edit of labels.csv, as a person would make it."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from muntin.files.atomic import Watched
from muntin.files.errors import ChangedElsewhere, require
from muntin.files.folders import holding
from muntin.files.picture_labels import TABLE, UNUSABLE, class_name, is_models, read_rows
from muntin.files.tables import table_lines
from muntin.labelling.history import History
from muntin.labelling.ledger import REVIEW, Row

NEEDED = ("file", "label", "source", "guess", "confidence", "usable", "reason", "kept", "checked")


@dataclass(frozen=True)
class Question:
    """A picture, its row in the table, and why it is asked about. The random sample's `guess` is never told."""

    name: str
    row: int
    reason: str
    guess: str = ""
    confidence: float = 0
    before: str = ""


class Answers:
    """The questions that are open in `folder`, about the pictures below `root`. It imports no torch.

    Attributes:
        counts: People's labels, by class.
        fresh: How many answers the model has not learnt from.
    """

    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self.load()

    def load(self) -> None:
        """If the table cannot be read, nothing changes, and so no later answer is written over it."""
        table = self.folder / TABLE
        self.file, self.rows, self.history = Watched(table), list(read_rows(table, NEEDED)), History.load(self.folder)
        self._lines: list[str] = []
        labels = (row["label"] for row in self.rows if row["label"] and not is_models(row))
        self.counts = Counter(map(class_name, labels))
        self.fresh = sum(row["label"] != row["kept"] for row in self.rows if not is_models(row))
        self._open, self._done = self._questions()[::-1], list[tuple[Question, Row | None]]()

    @property
    def choices(self) -> list[str]:
        return [*self.history.classes, UNUSABLE]

    def ahead(self, count: int) -> list[Question]:
        """The next questions. A picture that has gone, or that a link takes out of the folder, is passed over."""
        place, found = len(self._open), list[Question]()
        while place and len(found) < count:
            place -= 1
            path = (self.root / self._open[place].name).resolve()
            if path.is_relative_to(self.root.resolve()) and path.is_file():
                found.append(self._open[place])
            else:
                del self._open[place]
        return found

    def answer(self, question: Question, label: str | None) -> None:
        """Save a label for the next question, or with None, skip it."""
        require(self.ahead(1) == [question], f"{question.name} has been answered in another tab")
        require(label is None or label in self.choices, f"{label!r} is not a class")
        before = None if label is None else self.rows[question.row]
        if before and label:
            self._save(question.row, before | {"label": label, "source": "person", "checked": "true"}, 1)
        self._done.append((self._open.pop(), before))

    def undo(self) -> None:
        """Take the last answer back, and ask again."""
        require(self._done, "There is nothing to undo since the last training")
        question, before = self._done[-1]
        if before:
            self._save(question.row, before, -1)
        self._open.append(self._done.pop()[0])

    def prepare(self) -> None:
        """Do now what would slow the first answer."""
        if not self._lines:
            self._lines = list(table_lines(chain([self.rows[0]], (row.values() for row in self.rows))))

    def _save(self, place: int, row: Row, answers: int) -> None:
        self.prepare()
        lines = [*self._lines[: place + 1], *table_lines([row.values()]), *self._lines[place + 2 :]]
        try:
            with holding(self.folder):
                self.file.write("".join(lines))
        except ChangedElsewhere:
            self.load()
            raise
        for one, step in ((self.rows[place], -1), (row, 1)):
            self.counts[class_name(one["label"])] += step * bool(one["label"] and not is_models(one))
        self.rows[place], self._lines, self.fresh = row, lines, self.fresh + answers

    def _questions(self) -> list[Question]:
        """The round's own picks, every fifth from the random sample; and then the rest, the least sure first."""
        places = {row["file"]: place for place, row in enumerate(self.rows)}
        review = list(read_rows(self.folder / REVIEW, ("file", "label"))) if (self.folder / REVIEW).exists() else []
        picks = [
            self._question(places[row["file"]], row["reason"])
            for row in review
            if row["file"] in places and not class_name(row["label"])
        ]
        sample = [pick for pick in picks if pick and pick.reason == "random"]
        others = [pick for pick in picks if pick and pick.reason != "random"]
        others.sort(key=lambda pick: pick.reason == "doubtful")
        fours = [others[at : at + 4] for at in range(0, len(others), 4)]
        mixed = [pick for four, one in zip_longest(fours, sample) for pick in (*(four or ()), one)]
        listed = {places.get(row["file"]) for row in review}
        rest = [
            (row["usable"] == "false", _share(row["confidence"]), place)
            for place, row in enumerate(self.rows)
            if place not in listed and not row["kept"]
        ]
        later = (self._question(place, "uncertain" if sure else "varied") for _, sure, place in sorted(rest)[:5000])
        return list(filter(None, chain(mixed, later)))

    def _question(self, place: int, reason: str) -> Question | None:
        row = self.rows[place]
        name, labelled = row["file"].removeprefix("./"), row["label"] and not is_models(row)
        if reason == "doubtful":
            return None if row["checked"].lower() == "true" else Question(name, place, reason, before=row["label"])
        if labelled or row["reason"] in ("placeholder", "unreadable"):
            return None
        told = (row["guess"], _share(row["confidence"])) if reason == "uncertain" else ("", 0.0)
        return Question(name, place, reason, *told)


def _share(cell: str) -> float:
    return float(cell.replace(",", ".") or 0)
