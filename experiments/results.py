"""An experiment's results: a file for each row, length and seed, and the table that sums them up."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from muntin.experiments.lab import Experiment, Figures, Lab, Row
from muntin.files.atomic import write_text
from muntin.files.documents import read_json
from muntin.files.errors import require
from muntin.files.tables import write_table
from muntin.training.terminal import print_table


class Result(BaseModel):
    """One row's figures for one seed."""

    format: Literal[1] = 1
    row: str
    length: float
    seed: int
    data: Path | None
    other_data: Path | None
    options: list[str]
    figures: Figures


@dataclass(frozen=True)
class Line:
    """One row at one length, with each seed's figures."""

    row: Row
    length: float
    seeds: dict[int, Figures]

    def values(self, figure: str) -> list[float]:
        return [found[figure] for found in self.seeds.values() if figure in found]

    def mean(self, figure: str) -> float | None:
        return statistics.fmean(values) if (values := self.values(figure)) else None


class Results:
    """The results in a folder. They must all come from this lab's data and options."""

    def __init__(self, folder: Path, lab: Lab) -> None:
        self.folder, self.lab = folder, lab
        self._read()

    def has(self, row: Row, seed: int) -> bool:
        return self._path(row, seed).is_file()

    def add(self, row: Row, seed: int, figures: Figures) -> None:
        settings = {key: getattr(self.lab, key) for key in ("length", "data", "other_data", "options")}
        result = Result(row=row.name, seed=seed, figures=figures, **settings)
        write_text(self._path(row, seed), result.model_dump_json(indent=2))

    def lines(self, table: list[Row]) -> list[Line]:
        """The longest runs come first. Another process may have added results meanwhile."""
        found = self._read()
        lengths = sorted({length for _, length in found}, reverse=True)
        return [Line(row, n, found[row.name, n]) for n in lengths for row in table if (row.name, n) in found]

    def _path(self, row: Row, seed: int) -> Path:
        return self.folder / f"{row.name}-{self.lab.length:g}-seed{seed}.json"

    def _read(self) -> dict[tuple[str, float], dict[int, Figures]]:
        found: dict[tuple[str, float], dict[int, Figures]] = defaultdict(dict)
        for path in sorted(self.folder.glob("[!.]*.json")):
            saved, lab = read_json(path, Result), self.lab
            same = (saved.data, saved.options) == (lab.data, list(lab.options))
            same &= len({saved.other_data, lab.other_data} - {None}) < 2
            require(same, f"{path}: a result for other data or options; choose another --out")
            found[saved.row, saved.length][saved.seed] = saved.figures
        return found


def publish(path: Path, plan: Experiment, lines: list[Line]) -> None:
    """Write the table as a CSV file, and print it."""
    header = ["row", "label", "length", "seeds", "steps", "minutes", "count"]
    header += [f"{figure}{part}" for figure in plan.figures for part in ("", "_low", "_high", "_paper")]
    write_table(path, [*header, "trained_on", "scored_on"], [_cells(plan, line) for line in lines])
    shown = [
        [line.row.label, f"{line.length:g}", len(line.seeds), round(line.mean("steps") or 0) or None]
        + [_summary(line, figure) for figure in plan.figures]
        for line in lines
    ]
    print_table(["", "length", "seeds", "steps", *plan.figures.values()], shown, plan.title)


def _cells(plan: Experiment, line: Line) -> list[object]:
    cells: list[object] = [line.row.name, line.row.label, line.length, " ".join(map(str, sorted(line.seeds)))]
    cells += map(line.mean, ("steps", "minutes", "count"))
    for figure in plan.figures:
        values = line.values(figure)
        cells += [line.mean(figure), min(values, default=None), max(values, default=None), line.row.paper.get(figure)]
    cells += [line.seeds[min(line.seeds)][key] for key in ("trained_on", "scored_on")]
    return [f"{cell:.6g}" if isinstance(cell, float) else cell for cell in cells]


def _summary(line: Line, figure: str) -> str:
    values, paper = line.values(figure), line.row.paper.get(figure)
    notes = [f"{min(values):.3f} to {max(values):.3f}"] if len(values) > 1 else []
    notes += [f"paper {paper:.3f}"] if paper else []
    return f"{line.mean(figure):.3f}" + f" ({'; '.join(notes)})" * bool(notes) if values else ""
