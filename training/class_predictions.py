"""A classifier's answers for many pictures, as tables and maps."""

import copy
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from muntin.files.atomic import replacing
from muntin.files.errors import InputError
from muntin.files.heat import show_heat
from muntin.files.picture_labels import from_table
from muntin.files.pictures import read_picture, whole
from muntin.files.survey import is_placeholder
from muntin.files.tables import path_cell, write_table
from muntin.networks.class_head import NOVEL, Head
from muntin.networks.classifier import Classifier
from muntin.networks.eight_bit import has_eight_bits, use_eight_bits
from muntin.networks.hardware import fast_precision
from muntin.networks.inference import as_pictures, batch_sizes_for, run_batches
from muntin.networks.screening import by_building
from muntin.training.kinds import Job

log = logging.getLogger(__name__)

MANY, LARGEST_GAP = 100, 0.04
"""Eight bits repay their set-up from this many pictures, and are used if they move probabilities no more than this."""

Answer = tuple[list[float] | None, str]
"""A picture's probabilities, if it could be read, and why it is unusable, if it is."""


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
    with torch.no_grad():
        exact, near = reader(pictures[1::2]), quick(pictures[1::2])
    gap = (near["probabilities"] - exact["probabilities"]).abs().amax(1).mean()
    if not gap <= LARGEST_GAP:
        return reader
    # Rounding makes every picture look stranger by much the same amount, which would mark many more as unusable.
    quick.head.limit += (near["novelty"] - exact["novelty"]).quantile(0.5)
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
            read = {key: value.cpu() for key, value in read.items()}
            for place, name in enumerate(good):
                answers[name] = answer = read["probabilities"][place].tolist(), "" if read["usable"][place] else NOVEL
                if heat is not None:
                    shown = show_heat(
                        preview(job.base / name, 448), heat[place].cpu().numpy(), said(reader.head, *answer)
                    )
                    with replacing(job.folder / "maps" / f"{name}.jpg") as scratch:
                        shown.save(scratch, quality=88)
        return [answers[name] for name, _ in loaded]

    return run_batches(readers, job.names, load, look, "Reading pictures", batch_sizes_for(readers[0].side))


def _pixels(path: Path, side: int) -> np.ndarray | str:
    """A picture for the network, or why there is none."""
    try:
        pixels = whole(read_picture(path, side), side)
    except InputError as error:
        return f"unreadable{str(error).removeprefix(str(path))}"
    return "placeholder" if is_placeholder(pixels) else pixels


def preview(path: Path, side: int) -> np.ndarray:
    """A picture to show, `side` pixels long."""
    picture = read_picture(path, side)
    size = [max(round(length * side / max(picture.size)), side // 3) for length in picture.size]
    return np.asarray(picture.resize((size[0], size[1]), Image.Resampling.BICUBIC))


def said(head: Head, probabilities: list[float], reason: str) -> str:
    """An answer as a caption."""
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
