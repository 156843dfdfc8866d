"""An experiment's table as one picture."""

from collections import defaultdict
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from muntin.experiments.lab import Experiment
from muntin.experiments.results import Line
from muntin.files.atomic import replacing


def draw(path: Path, plan: Experiment, lines: list[Line]) -> None:
    """A panel for each figure. A dot is the mean over the seeds, and its whiskers are their range."""
    shown = [figure for figure in plan.figures if any(line.values(figure) for line in lines)]
    size = (1 + 4.5 * len(shown), 4.6) if plan.along else (4.5 + 2.4 * len(shown), 1.7 + 0.3 * len(lines))
    picture = Figure(figsize=size, layout="constrained")
    panels = picture.subplots(1, len(shown), sharey=not plan.along, squeeze=False)[0]
    for axes, figure in zip(panels, shown, strict=True):
        if plan.along:
            _curves(axes, figure, lines)
            axes.set(xlabel=plan.along, ylabel=plan.figures[figure])
        else:
            _dots(axes, figure, lines)
            axes.set_xlabel(plan.figures[figure])
        axes.grid(alpha=0.3)
    keys = {label: mark for axes in panels for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    picture.legend(keys.values(), keys, loc="outside lower center", ncols=3, frameon=False)
    picture.suptitle(plan.title)
    with replacing(path) as scratch:
        picture.savefig(scratch, dpi=100)


def _dots(axes: Axes, figure: str, lines: list[Line]) -> None:
    lengths = list(dict.fromkeys(line.length for line in lines))
    for place, line in enumerate(lines):
        if (mean := line.mean(figure)) is not None:
            colour, values = f"C{lengths.index(line.length)}", line.values(figure)
            axes.plot([min(values), max(values)], [place, place], "|-", color=colour)
            axes.plot(mean, place, "o", color=colour, label=_length(line))
        if figure in line.row.paper:
            axes.plot(line.row.paper[figure], place, "x", color="grey", label="the paper, on its own data")
    axes.set_yticks(range(len(lines)), [line.row.label for line in lines])
    axes.set_ylim(len(lines) - 0.5, -0.5)
    axes.margins(x=0.12)
    axes.locator_params("x", nbins=4)


def _curves(axes: Axes, figure: str, lines: list[Line]) -> None:
    curves: dict[str, list[tuple[int, Line]]] = defaultdict(list)
    places = sorted(
        {line.row.point[1] for line in lines if line.row.point}, key=lambda at: (not at.isdigit(), len(at), at)
    )
    for line in lines:
        if line.row.point and line.values(figure):
            curves[f"{line.row.point[0]}, {_length(line)}"].append((places.index(line.row.point[1]), line))
    for label, points in curves.items():
        x, values = [at for at, _ in points], [line.values(figure) for _, line in points]
        (drawn,) = axes.plot(x, [sum(some) / len(some) for some in values], "o-", label=label)
        axes.vlines(x, list(map(min, values)), list(map(max, values)), color=drawn.get_color())
    axes.set_xticks(range(len(places)), places)


def _length(line: Line) -> str:
    return "full length" if line.length == 1 else f"{100 * line.length:g}% of the length"
