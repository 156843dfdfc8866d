"""What a label folder remembers of its rounds, besides the labels."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from muntin.files.atomic import write_text
from muntin.files.documents import read_json

ROUNDS, HEAD = "rounds.json", ".head.pt"


class Score(BaseModel):
    """With this many of people's `labels`, the model had `right` of the random sample's `total`."""

    labels: int
    right: int
    total: int
    interval: tuple[float, float]


class History(BaseModel):
    """`settings` are the last round's options of `label`."""

    format: Literal[1] = 1
    settings: dict[str, Any]
    classes: list[str]
    scores: list[Score]

    @classmethod
    def load(cls, folder: Path) -> History:
        return read_json(folder / ROUNDS, cls)


def note_round(folder: Path, settings: dict[str, Any], classes: list[str], score: Score | None) -> None:
    scores = History.load(folder).scores if (folder / ROUNDS).exists() else []
    if score:
        scores = [*(earlier for earlier in scores if earlier.labels < score.labels), score]
    write_text(folder / ROUNDS, History(settings=settings, classes=classes, scores=scores).model_dump_json(indent=2))
