"""The self-contained HTML page of a validation or a test."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from muntin.files.pages import render_page

# Each figure's name on the page, its format, and what it means.
FIGURES = {
    "top1": ("Top-1", ".1%", "the type is right"),
    "top2": ("Top-2", ".1%", "among the two best guesses"),
    "top3": ("Top-3", ".1%", "among the three best guesses"),
    "macro_accuracy": ("Mean over types", ".1%", "each type present counts equally"),
    "common_accuracy": ("Common types", ".1%", "mean over 1x1, 1x2, 2x1, 2x2, 2x3+, 3+x2"),
    "mae": ("MAE", ".2f", "six errors summed, in patch pixels"),
    "grid_accuracy": ("Exact grid", ".1%", "rows and columns both right"),
    "top_cols_accuracy": ("Top row", ".1%", "its panes are right"),
    "arch_accuracy": ("Arch", ".1%", "rounded or square is right"),
    "transom_error": ("Transom error", ".1%", "of the window's height"),
    "accuracy": ("Accuracy", ".1%", "the best guess is right"),
    "balanced_accuracy": ("Mean over classes", ".1%", "each class present counts equally"),
    "precision": ("Precision", ".1%", "of the best guess, for {positive}"),
    "recall": ("Recall", ".1%", "of the best guess, for {positive}"),
    "miou": ("Mean IoU", ".3f", "over all pixels; each class counts equally"),
    "f1": ("F1", ".1%", "of the best guess, for {positive}"),
    "pq": ("Panoptic quality", ".3f", "of separate cubes: the next two multiplied"),
    "pq_recognition": ("Cubes found", ".3f", "F1 of cubes matched at an IoU over 0.5"),
    "pq_segmentation": ("Their outlines", ".3f", "mean IoU of the matched cubes"),
    "average_precision": ("Average precision", ".1%", "of the ranking, for {positive}"),
    "unusable": ("Unusable", ".1%", "no picture is like those in training"),
    "calibration_error": ("Calibration error", ".1%", "gap between confidence and accuracy"),
}


@dataclass(frozen=True)
class Case:
    """One scored item: its name, and its pictures by caption."""

    name: str
    views: dict[str, Image.Image]


def render_report(
    title: str,
    metrics: dict[str, Any],
    classes: Sequence[str],
    confusion: list[list[int]] | None,
    cases: dict[str, list[Case]],
    positive: str | None = None,
    colours: Sequence[Sequence[int]] = (),
) -> str:
    """The page. `confusion` has a row for each true class, `cases` go by heading, and `positive` is screened for.

    With the classes' `colours`, the counts are of pixels.
    """
    figures = [
        (name, format(metrics[key], form), note.format(positive=positive or "each class, averaged"))
        for key, (name, form, note) in FIGURES.items()
        if key in metrics
    ]
    values = {"title": title, "metrics": metrics, "figures": figures, "classes": classes, "positive": positive}
    return render_page(
        Path(__file__).with_name("report.html"), confusion=confusion, cases=cases, colours=colours, **values
    )
