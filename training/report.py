"""The self-contained HTML page of a validation or a test."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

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
    "calibration_error": ("Calibration error", ".1%", "gap between confidence and accuracy"),
}


@dataclass(frozen=True)
class Case:
    """One scored item: its name, and its pictures by caption."""

    name: str
    views: dict[str, Image.Image]


def render_report(
    title: str, metrics: dict[str, Any], classes: Sequence[str], confusion: list[list[int]] | None, cases: list[Case]
) -> str:
    """The page. `confusion` has a row for each true class."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["inline"] = _inline
    figures = [
        (name, format(metrics[key], form), note) for key, (name, form, note) in FIGURES.items() if key in metrics
    ]
    page = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    return page.render(title=title, metrics=metrics, figures=figures, classes=classes, confusion=confusion, cases=cases)


def _inline(picture: Image.Image) -> str:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
