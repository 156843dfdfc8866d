"""A run's losses and validation figures as one picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from muntin.files.atomic import replacing


def draw_curves(path: Path, rows: Mapping[int, Mapping[str, Any]], figures: Sequence[str], best: float | None) -> None:
    """`rows` are the log's, by step, and `best` is the step of the best checkpoint."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    losses = {"train/cross_entropy": "training", "val/loss": "validation"}
    panels = {"cross-entropy": losses, "validation": {f"val/{name}": name for name in figures}}
    for axes, (title, columns) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for column, label in columns.items():
            if points := sorted((step, float(row[column])) for step, row in rows.items() if row.get(column, "") != ""):
                axes.plot(*zip(*points, strict=True), "o-" if column.startswith("val/") else "-", label=label, ms=3)
        if best:
            axes.axvline(best, color="grey", linestyle=":", label="best.ckpt")
        axes.set(title=title, xlabel="step", yscale="log" if columns is losses and axes.lines else "linear")
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=100)
