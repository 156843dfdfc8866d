"""Predictions and reports for window models."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image

from muntin.files.pictures import read_picture, whole
from muntin.files.tables import path_cell, write_table
from muntin.grammar.structure import PATCH, TYPES
from muntin.networks.inference import as_pictures, run_batches
from muntin.networks.window_net import WindowReader
from muntin.training.kinds import Job

if TYPE_CHECKING:
    from muntin.datamodules.windows import WindowDataModule
    from muntin.lightning_modules.sgan import SGANTask

OPTIONS = ()
WORST = 36

_COUNTS = ("rows", "cols", "top_cols", "arch")
_COLUMNS = ("rows", "cols", "transom", "top_cols", "arch", "grid_confidence")
_PARAMETERS = ("xmin", "ymin", "xmax", "ymax", "cell_width", "cell_height")

load = WindowReader.from_checkpoint


def metadata(reader: WindowReader) -> dict[str, str]:
    return {"types": ",".join(TYPES)}


def predict(readers: Sequence[WindowReader], job: Job) -> list[Path]:
    """Write `predictions.csv`, with the corners and the cell in each picture's own pixels."""

    def load(names: Sequence[str]) -> list[tuple[np.ndarray, tuple[int, int]]]:
        return [(whole(picture, PATCH), picture.size) for picture in (read_picture(job.base / name) for name in names)]

    def look(reader: WindowReader, loaded: list[tuple[np.ndarray, tuple[int, int]]]) -> list[Sequence[object]]:
        pixels, sizes = zip(*loaded, strict=True)
        rows: list[Sequence[object]] = []
        for answer, size in zip(_by_window(reader(as_pictures(np.stack(pixels), reader))), sizes, strict=True):
            kind, confidence = _best_guess(answer)
            parameters = answer.get("parameters", [math.nan] * 6)
            rows.append(
                [kind, _cell(confidence, 4)]
                + [_cell(answer.get(name, math.nan), 0 if name in _COUNTS else 4) for name in _COLUMNS]
                + [_cell(value * size[i % 2] / PATCH, 2) for i, value in enumerate(parameters)]
            )
        return rows

    path, answers = (
        job.folder / "predictions.csv",
        run_batches(readers, job.names, load, look, "Reading windows", (32, 512)),
    )
    rows = ([path_cell(name), *row] for name, row in zip(job.names, answers, strict=True))
    write_table(path, ("file", "label", "confidence", *_COLUMNS, *_PARAMETERS), rows)
    return [path]


def report(task: SGANTask, data: WindowDataModule, metrics: dict[str, Any]) -> str:
    """The page for one validation or test pass."""
    from muntin.grammar.sketch import sketch
    from muntin.lightning_modules.window_scores import confusion
    from muntin.training.report import Case, render_report

    assert task.evaluation
    read, truth = task.evaluation.predicted, task.evaluation.truth
    classifies = "probabilities" in read
    if classifies:
        badness = -read["probabilities"].gather(1, truth["label"][:, None])[:, 0]
    else:
        badness = (read["parameters"] - truth["params"]).abs().nansum(1)
    worst = badness.argsort(descending=True, stable=True)[:WORST]
    places, names = truth["index"][worst].numpy(), data.feed.names(metrics["subset"])
    patches = (data.feed.examples(metrics["subset"], places)["image"] * 255).round().byte().permute(0, 2, 3, 1).numpy()
    answers = _by_window({name: value[worst] for name, value in read.items()})
    labels = _by_window({name.replace("params", "parameters"): value[worst] for name, value in truth.items()})
    cases = []
    for place, pixels, answer, label in zip(places, patches, answers, labels, strict=True):
        patch, said = Image.fromarray(pixels), "read"
        if classifies:
            kind, confidence = _best_guess(answer)
            said = f"read {kind}, {confidence:.0%}"
        views = {
            "patch": patch,
            f"label {TYPES[label['label']]}": sketch(patch, label, "#3ddc84"),
            said: sketch(patch, answer, "#ffd400"),
        }
        cases.append(Case(names[place], views))
    counts = confusion(read, truth).tolist() if classifies else None
    return render_report("Windows", metrics, TYPES, counts, {"The worst cases": cases})


def _by_window(columns: dict[str, torch.Tensor]) -> list[dict[str, Any]]:
    values = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


def _best_guess(answer: dict[str, Any]) -> tuple[str, float]:
    confidence = max(answer["probabilities"])
    return TYPES[answer["probabilities"].index(confidence)], confidence


def _cell(value: float, digits: int) -> float | int | None:
    return None if math.isnan(value) else round(value, digits or None)
