"""Predictions and reports for building classifiers."""

import copy
import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image

from muntin.files.atomic import replacing
from muntin.files.checkpoints import Checkpoint
from muntin.files.errors import InputError, require
from muntin.files.heat import show_heat
from muntin.files.picture_labels import from_table
from muntin.files.pictures import read_picture, whole
from muntin.files.survey import is_placeholder
from muntin.files.tables import path_cell, write_table
from muntin.networks.class_head import NOVEL, Head
from muntin.networks.classifier import Classifier
from muntin.networks.eight_bit import has_eight_bits, use_eight_bits
from muntin.networks.inference import as_pictures, run_batches
from muntin.networks.screening import by_building
from muntin.training.hardware import fast_precision
from muntin.training.kinds import Job

if TYPE_CHECKING:
    from muntin.datamodules.gsv import GSVDataModule
    from muntin.lightning_modules.classification import ClassificationTask

log = logging.getLogger(__name__)

OPTIONS = ("maps", "buildings")
WORST, BEST = 18, 6
MANY, LARGEST_GAP = 100, 0.04
"""Eight bits repay their set-up from this many pictures, and are used if they move probabilities no more than this."""

Answer = tuple[list[float] | None, str]
"""A picture's probabilities, if it could be read, and why it is unusable, if it is."""


def load(checkpoint: Checkpoint, path: str, regressor_path: str | None) -> Classifier:
    require(not regressor_path, "--regressor_path is for window models")
    return Classifier.from_checkpoint(checkpoint, path)


def metadata(reader: Classifier) -> dict[str, str]:
    head, about = reader.head, {"classes": json.dumps(reader.head.classes)}
    if head.positive is not None:
        about |= {"positive": head.classes[head.positive], "threshold": f"{float(head.threshold):.6g}"}
    return about


def predict(readers: Sequence[Classifier], job: Job) -> list[Path]:
    """Write `predictions.csv` as the answers come, and `buildings.csv` and `maps/` if they are asked for."""
    head, written = readers[0].head, [job.folder / "predictions.csv"]
    building_of = _buildings(job)
    if not job.exact and len(job.names) >= MANY and all(has_eight_bits(reader.features) for reader in readers):
        readers = [_in_eight_bits(readers[0], job)] * len(readers)
    answers: list[tuple[tuple[str, str], Answer]] = []
    reasons: Counter[str] = Counter()

    def rows() -> Iterator[list[object]]:
        for name, (probabilities, reason) in zip(job.names, _answers(readers, job), strict=True):
            reasons[reason.partition(":")[0]] += 1
            answers.extend((building, (probabilities, reason)) for building in sorted(building_of.get(name, ())))
            yield [path_cell(name), *_cells(head, probabilities, reason)]
        if reasons["unreadable"] == len(job.names):
            raise InputError(f"{job.base / name}{reason.removeprefix('unreadable')}")

    write_table(written[0], ["file", *_columns(head)], rows())
    if building_of:
        for name in sorted(building_of.keys() - set(job.names)):
            answers.extend((building, (None, "missing")) for building in sorted(building_of[name]))
        written.append(job.folder / "buildings.csv")
        write_table(written[-1], ["building", "city", "pictures", *_columns(head)], _building_rows(head, answers))
    if unusable := ", ".join(f"{count} {reason}" for reason, count in reasons.items() if reason):
        log.info("Marked unusable: %s", unusable)
    return written + [job.folder / "maps"] * job.maps


def _in_eight_bits(reader: Classifier, job: Job) -> Classifier:
    """A quicker copy, set up on some of the job's pictures, if it answers others much as the reader does."""
    some = (_pixels(job.base / name, reader.side) for name in job.names[:: len(job.names) // 16][:16])
    pixels = np.array([picture for picture in some if not isinstance(picture, str)])
    if len(pixels) < 8:
        return reader
    quick, pictures = copy.deepcopy(reader), as_pictures(pixels, reader)
    use_eight_bits(quick.features, pictures[::2])
    with torch.inference_mode():
        gap = (quick(pictures[1::2])["probabilities"] - reader(pictures[1::2])["probabilities"]).abs().amax(1).mean()
    if not gap <= LARGEST_GAP:
        return reader
    log.info("Computing in 8 bits, which moves a probability by about %.2g; --exact true keeps float32", gap)
    return quick


def _answers(readers: Sequence[Classifier], job: Job) -> Iterator[Answer]:
    halved = not job.exact and fast_precision("auto") != "32-true"

    def load(names: Sequence[str]) -> list[tuple[str, np.ndarray | str]]:
        return [(name, _pixels(job.base / name, readers[0].side)) for name in names]

    def look(reader: Classifier, loaded: list[tuple[str, np.ndarray | str]]) -> list[Answer]:
        answers: dict[str, Answer] = {name: (None, problem) for name, problem in loaded if isinstance(problem, str)}
        if good := {name: pixels for name, pixels in loaded if not isinstance(pixels, str)}:
            pictures = as_pictures(np.stack(list(good.values())), reader)
            with torch.autocast("cuda", torch.bfloat16) if pictures.is_cuda and halved else nullcontext():
                read, heat = reader.explain(pictures) if job.maps else (reader(pictures), None)
            for name, chances, usable in zip(
                good, read["probabilities"].tolist(), read["usable"].tolist(), strict=True
            ):
                answers[name] = chances, "" if usable else NOVEL
            for name, values in zip(good, [] if heat is None else heat.cpu().numpy(), strict=False):
                caption = _said(reader.head, *answers[name])  # type: ignore[arg-type]
                with replacing(job.folder / "maps" / f"{name}.jpg") as scratch:
                    show_heat(_preview(job.base / name, 448), values, caption).save(scratch, quality=88)
        return [answers[name] for name, _ in loaded]

    return run_batches(readers, job.names, load, look, "Reading pictures")


def _pixels(path: Path, side: int) -> np.ndarray | str:
    """A picture for the network, or why there is none."""
    try:
        pixels = whole(read_picture(path, side), side)
    except InputError as error:
        return f"unreadable{str(error).removeprefix(str(path))}"
    return "placeholder" if is_placeholder(pixels) else pixels


def _preview(path: Path, side: int) -> np.ndarray:
    picture = read_picture(path, side)
    size = [max(round(length * side / max(picture.size)), side // 3) for length in picture.size]
    return np.asarray(picture.resize((size[0], size[1]), Image.Resampling.BICUBIC))


def _said(head: Head, probabilities: list[float], reason: str) -> str:
    return f"{head.classes[int(np.argmax(probabilities))]} {max(probabilities):.0%}" + ", unusable" * bool(reason)


def _columns(head: Head) -> list[str]:
    screening = [] if head.positive is None else ["screening"]
    return ["label", "confidence", "usable", "reason", *screening, *(f"p_{name}" for name in head.classes)]


def _cells(head: Head, probabilities: list[float] | None, reason: str) -> list[object]:
    cells: list[object] = [None, None, "false" if reason else "true", reason]
    chances: Sequence[object] = [None] * len(head.classes)
    if probabilities:
        chances = [round(chance, 4) for chance in probabilities]
        cells[:2] = head.classes[int(np.argmax(probabilities))], round(max(probabilities), 4)
    if head.positive is not None:
        flagged = probabilities and probabilities[head.positive] >= float(head.threshold)
        cells.append("not_assessed" if reason else "inspect" if flagged else "not_flagged")
    return [*cells, *chances]


def _buildings(job: Job) -> dict[str, set[tuple[str, str]]]:
    """The buildings that each picture shows, with their cities. One with none named is its own building."""
    found: dict[str, set[tuple[str, str]]] = {}
    if job.buildings == "folders":
        found = {name: {(name.rpartition("/")[0] or name, "")} for name in job.names}
    elif job.buildings:
        spelt: dict[tuple[str, str], tuple[str, str]] = {}
        for entry in from_table(Path(job.buildings).expanduser(), job.names, None):
            building = spelt.setdefault(entry.site, (entry.building or entry.name, entry.city))
            found.setdefault(entry.name, set()).add(building)
    return found


def _building_rows(head: Head, answers: list[tuple[tuple[str, str], Answer]]) -> Iterator[list[object]]:
    numbers = {building: number for number, building in enumerate(dict.fromkeys(building for building, _ in answers))}
    places = torch.tensor([numbers[building] for building, _ in answers])
    chances = torch.tensor([probabilities or [0.0] * len(head.classes) for _, (probabilities, _) in answers])
    combined, usable, _ = by_building(chances, torch.tensor([not reason for _, (_, reason) in answers]), places)
    for building, count, row, fit in zip(numbers, places.bincount().tolist(), combined, usable, strict=True):
        yield [
            *building,
            count,
            *_cells(head, None if row.isnan().any() else row.tolist(), "" if fit else "no usable picture"),
        ]


def report(task: "ClassificationTask", data: "GSVDataModule", metrics: dict[str, Any]) -> str:
    """The page for one validation or test pass."""
    from muntin.lightning_modules.class_scores import confusion
    from muntin.training.report import Case, render_report

    assert task.evaluation
    network, read, truth = task.network.eval(), task.evaluation.predicted, task.evaluation.truth
    classes = network.head.classes
    order = read["probabilities"].gather(1, truth["label"][:, None])[:, 0].argsort(stable=True).tolist()
    worst = order[: min(WORST, (len(order) + 1) // 2)]
    surest = [
        [i for i in order[len(worst) :][::-1] if truth["label"][i] == c][: -(-BEST // len(classes))]
        for c in range(len(classes))
    ]

    def case(place: int) -> Case:
        row = int(truth["index"][place])
        with torch.no_grad():
            own, heat = network.explain(as_pictures(np.array([data.album.read(row, network.side)]), network))
        entry = data.album.entries[row]
        pixels = _preview(data.album.root / entry.name, 224)
        said = _said(network.head, read["probabilities"][place].tolist(), "" if read["usable"][place] else NOVEL)
        guess = classes[int(own["probabilities"].argmax())]
        label = int(truth["label"][place])
        is_right = read["probabilities"][place].argmax() == label
        verdict = "right" if is_right else f"wrong, since its label is {classes[label]}"
        views = {
            f"{verdict}: {said}": Image.fromarray(pixels),
            f"where it sees {guess}": show_heat(pixels, heat[0].cpu().numpy()),
        }
        return Case(entry.name + f" ({entry.building})" * bool(entry.building), views)

    sections = {"The worst cases": worst, "The surest cases": [place for places in surest for place in places]}
    cases = {title: [case(place) for place in places] for title, places in sections.items()}
    positive = None if network.head.positive is None else classes[network.head.positive]
    return render_report("Buildings", metrics, classes, confusion(read, truth["label"]).tolist(), cases, positive)
