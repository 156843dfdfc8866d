"""Predictions and reports for window detectors."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from muntin.files.atomic import replacing
from muntin.files.checkpoints import Checkpoint
from muntin.files.errors import require
from muntin.files.pictures import read_picture
from muntin.files.tables import path_cell, write_table
from muntin.files.voc import write_voc
from muntin.grammar.sketch import boxed
from muntin.networks.detector import Detector
from muntin.networks.inference import run_batches
from muntin.training.kinds import Job

if TYPE_CHECKING:
    from muntin.datamodules.windows import WindowDataModule
    from muntin.lightning_modules.detection import DetectionTask

OPTIONS = ()
WORST = 12
FOUND, LABELLED, WRONG = "#ffd400", "#3ddc84", "#ff3b30"


def load(checkpoint: Checkpoint, path: Path | str, regressor_path: str | None = None) -> Detector:
    require(not regressor_path, "--regressor_path is for window readers")
    return Detector.from_checkpoint(checkpoint, path)


def metadata(reader: Detector) -> dict[str, str]:
    return {"threshold": f"{reader.threshold.item():.3f}"}


def predict(readers: Sequence[Detector], job: Job) -> list[Path]:
    """Write `predictions.csv` with a row for each window, and for each picture a LabelImg file and an overlay."""
    stems = job.stems()
    Found = tuple[str, Image.Image, np.ndarray, np.ndarray]

    def look(detector: Detector, pictures: list[tuple[str, Image.Image]]) -> list[Found]:
        return [(name, picture, *detector.find(np.asarray(picture))) for name, picture in pictures]

    def write(found: Found) -> list[list[object]]:
        name, picture, boxes, scores = found
        stem = stems[name]
        write_voc(job.folder / "boxes" / f"{stem}.xml", PurePosixPath(name).name, picture.size, boxes.tolist())
        with replacing(job.folder / "overlays" / f"{stem}.jpg") as scratch:
            boxed(picture, {FOUND: boxes}).save(scratch, quality=90)
        rows = zip(scores.tolist(), boxes.tolist(), strict=True)
        return [[path_cell(name), "window", round(score, 4), *(round(side, 1) for side in box)] for score, box in rows]

    def load(names: Sequence[str]) -> list[tuple[str, Image.Image]]:
        return [(name, read_picture(job.base / name)) for name in names]

    answers = run_batches(readers, job.names, load, look, "Finding windows", (1, 1), write)
    header = ("file", "label", "confidence", "xmin", "ymin", "xmax", "ymax")
    write_table(job.folder / "predictions.csv", header, (row for rows in answers for row in rows))
    return [job.folder / name for name in ("predictions.csv", "boxes", "overlays")]


def report(task: DetectionTask, data: WindowDataModule, metrics: dict[str, Any]) -> str:
    """The page for one validation or test pass."""
    from muntin.lightning_modules.box_scores import matched
    from muntin.lightning_modules.detection import LEVELS
    from muntin.training.report import Case, render_report

    assert task.evaluation
    subset, observed, cases = metrics["subset"], task.evaluation.predicted, []
    wrong, right = observed["counts"][..., round(metrics["threshold"] * LEVELS) :].sum(2).unbind(1)
    for place in (wrong + observed["labelled"] - right).argsort(descending=True, stable=True)[:WORST]:
        batch = data.feed.examples(subset, observed["index"][place, None].numpy())
        pixels, truth = batch["pixels"][0].numpy(), batch["boxes"][0].numpy()
        boxes, picture = task.network.eval().find(pixels)[0], Image.fromarray(pixels)
        places = matched(boxes, truth)
        missed, hit = np.delete(truth, places[places >= 0], 0), places >= 0
        views = {
            f"labels, {len(missed)} missed (red)": boxed(picture, {LABELLED: truth, WRONG: missed}, 384),
            f"found, {(~hit).sum()} wrong (red)": boxed(picture, {FOUND: boxes[hit], WRONG: boxes[~hit]}, 384),
        }
        cases.append(Case(data.feed.names(subset)[int(batch["index"])], views))
    return render_report("Window detector", metrics, [], None, {"The worst cases": cases}, "windows at an IoU of 0.5")
