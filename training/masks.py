"""Predictions and reports for segmentation models."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image

from muntin.files.atomic import replacing
from muntin.files.checkpoints import Checkpoint
from muntin.files.errors import InputError, require
from muntin.files.masks import PALETTE, holds_predictions, overlay, palette, to_square, write_labelmap, write_mask
from muntin.files.pictures import read_picture
from muntin.files.words import counted
from muntin.networks.inference import as_pictures, run_batches
from muntin.networks.segmenter import Segmenter
from muntin.training.kinds import Job

if TYPE_CHECKING:
    from muntin.datamodules.cubes import CubeDataModule
    from muntin.lightning_modules.segmentation import SegmentationTask

OPTIONS = ()
WORST = 18
PREVIEW = 512

Photo = tuple[str, Image.Image]


def load(checkpoint: Checkpoint, path: Path | str, regressor_path: str | None = None) -> Segmenter:
    require(not regressor_path, "--regressor_path is for window models")
    return Segmenter.from_checkpoint(checkpoint, path)


def metadata(reader: Segmenter) -> dict[str, str]:
    return {"classes": json.dumps(reader.classes), "fit": "stretch" if reader.stretch else "pad"}


def predict(readers: Sequence[Segmenter], job: Job) -> list[Path]:
    """Write each photo's mask at its size, its objects if the network finds them, an overlay, and `labelmap.txt`."""
    first, colours = readers[0], palette(readers[0].classes)
    stems = job.stems()

    taken = [name for name in ("labelmap.txt", "masks", "objects", "overlays") if (job.folder / name).exists()]
    ours = not taken or holds_predictions(job.folder)
    require(ours, f"{job.folder}: holds {' and '.join(taken)} that predict did not write; choose another --out")
    write_labelmap(job.folder / "labelmap.txt", first.classes)
    unreadable: list[InputError] = []

    def load(names: Sequence[str]) -> list[Photo]:
        photos = []
        for name in names:
            try:
                photos.append((name, read_picture(job.base / name, max(PREVIEW, 2 * first.side))))
            except InputError as error:
                unreadable.append(error)
        return photos

    def look(reader: Segmenter, photos: list[Photo]) -> list[tuple[Photo, torch.Tensor]]:
        if not photos:
            return []
        squares = np.stack([to_square(picture, reader.side, reader.stretch) for _, picture in photos])
        return list(zip(photos, reader.logits(as_pictures(squares, reader)).cpu(), strict=True))

    def write(answer: tuple[Photo, torch.Tensor]) -> None:
        (name, picture), outputs = answer
        stem = stems[name]
        _, mask, objects = first.read(outputs, picture.info["size"])
        write_mask(job.folder / "masks" / f"{stem}.png", mask, colours)
        if objects is not None:
            write_mask(job.folder / "objects" / f"{stem}.png", objects, PALETTE)
        with replacing(job.folder / "overlays" / f"{stem}.jpg") as scratch:
            _tinted(picture, mask, colours, objects).save(scratch, quality=90)

    for _ in run_batches(readers, job.names, load, look, "Segmenting", (2, 16), write):
        pass
    if unreadable:
        raise InputError(
            f"{unreadable[0]}; no mask was written for {len(unreadable)} of {counted(len(job.names), 'picture')}"
        )
    return [job.folder / name for name in ("masks", *["objects"] * first.cubes, "overlays", "labelmap.txt")]


def report(task: SegmentationTask, data: CubeDataModule, metrics: dict[str, Any]) -> str:
    """The page for one validation or test pass."""
    from muntin.training.report import Case, render_report

    assert task.evaluation
    subset, observed, colours = metrics["subset"], task.evaluation.predicted, palette(task.classes)
    confusions, names, cases = observed["confusion"], data.names(subset), []
    wrong = 1 - confusions.diagonal(dim1=1, dim2=2).sum(1) / confusions.sum((1, 2))
    for place in wrong.argsort(descending=True, stable=True)[:WORST]:
        index = int(observed["index"][place])
        picture, truth, _ = data.example(subset, index)
        with torch.no_grad():
            _, mask, objects = task.eval().read(data.scoring_batch(subset, np.array([index])))
        views = {
            "label": _tinted(picture, truth, colours),
            f"{wrong[place]:.1%} wrong": _tinted(picture, mask, colours),
        }
        cases.append(
            Case(names[index], views | ({} if objects is None else {"cubes": _tinted(picture, objects, PALETTE)}))
        )
    confusion = confusions.sum(0).tolist()
    return render_report(
        "Segmentation", metrics, task.classes, confusion, {"The worst cases": cases}, colours=colours.tolist()
    )


def _tinted(
    picture: Image.Image, mask: np.ndarray, colours: np.ndarray, outlined: np.ndarray | None = None
) -> Image.Image:
    small = picture.copy()
    small.thumbnail((PREVIEW, PREVIEW))

    def shrunk(labels: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(labels).resize(small.size, Image.Resampling.NEAREST))

    return Image.fromarray(
        overlay(np.asarray(small), shrunk(mask), colours, None if outlined is None else shrunk(outlined))
    )
