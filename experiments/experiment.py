"""The `experiment` command."""

import fnmatch
import logging
from dataclasses import replace
from pathlib import Path
from typing import Literal

from muntin.experiments import cubes, few_labels, soft_story, unseen, windows
from muntin.experiments.lab import Lab, Row
from muntin.experiments.plot import draw
from muntin.experiments.results import Results, publish
from muntin.files.errors import MuntinError, require
from muntin.files.folders import out_folder
from muntin.files.options import numbers

log = logging.getLogger(__name__)

Name = Literal["backbones", "ablations", "labels", "grouping", "styles", "few_labels", "recipe", "soft_story", "cubes"]
EXPERIMENTS = {
    "backbones": windows.BACKBONES,
    "ablations": windows.ABLATIONS,
    "labels": few_labels.LABELS,
    "grouping": unseen.GROUPING,
    "styles": unseen.STYLES,
    "few_labels": few_labels.FEW_LABELS,
    "recipe": few_labels.RECIPE,
    "soft_story": soft_story.BACKBONES,
    "cubes": cubes.NETWORKS_ON_SETS,
}


def experiment(
    name: Name,
    *,
    data: str | None = None,
    other_data: str | None = None,
    length: float = 1.0,
    seeds: list[int] | int | str = 0,
    rows: list[str] | str = "*",
    out: str = "runs/experiments",
    options: list[str] | None = None,
) -> Path:
    """Train and score what one of the papers' tables needs, and write the table and a plot.

    Args:
        name: The experiment. All are on windows but `soft_story` and `cubes`.
        data: CMP's folder, which is otherwise downloaded; for `soft_story`, the labelled pictures; for `cubes`, the
            CVAT export of the parts, in place of rendered houses.
        other_data: For `styles`, a LabelImg folder of another style. For `cubes`, an export with a class for each cube.
        length: Each run's length, as a share of the paper's or of the default recipe's.
        seeds: One run for each, such as 0,1,2.
        rows: The rows to run, with commas between them. `*` stands for any text.
        out: The folder to write to. Experiments in one folder share their runs, and a stopped one goes on.
        options: More options for every `fit`. On the command line, put them last, after `--`.

    Returns:
        The table. It holds every length and seed that this folder has results for.
    """
    require(name in EXPERIMENTS, f"no experiment is named {name}; choose from {', '.join(EXPERIMENTS)}")
    require(0 < length <= 1, "--length is a share of the full length: above 0, and at most 1")
    chosen = numbers(str(seeds).strip("[]"), "seeds") or []
    require(all(seed.is_integer() and 0 <= seed < 2**32 for seed in chosen), "--seeds must be whole numbers from 0")
    plan, folder = EXPERIMENTS[name], out_folder(out, "experiments").absolute()
    lab = Lab(folder, length, 0, _existing(data), _existing(other_data), options or [])
    table, results, failures = plan.rows(lab), Results(folder / "results" / name, lab), []
    for seed in dict.fromkeys(map(int, chosen)):
        for row in _matching(table, rows):
            if not results.has(row, seed):
                log.info("\n== %s: %s, seed %d", name, row.label, seed)
                try:
                    results.add(row, seed, row.measure(replace(lab, seed=seed)))
                except MuntinError as error:  # One backbone that cannot be fetched does not stop a night's work.
                    log.info("Not run: %s", error)
                    failures.append(f"{row.name}: {error}")
    path = folder / f"{name}.csv"
    if lines := results.lines(table):
        publish(path, plan, lines)
        draw(path.with_suffix(".png"), plan, lines)
        log.info("Wrote %s and %s", path, path.with_suffix(".png"))
    if failures:
        raise MuntinError(failures[0] + f" ({len(failures) - 1} more failed)" * (len(failures) > 1))
    return path


def _existing(name: str | None) -> Path | None:
    path = Path(name).expanduser().resolve() if name else None
    require(path is None or path.exists(), f"{name}: no such file or folder")
    return path


def _matching(table: list[Row], given: list[str] | str) -> list[Row]:
    names, wanted = [row.name for row in table], set()
    for pattern in given.split(",") if isinstance(given, str) else given:
        found = fnmatch.filter(names, pattern.strip().lower())
        require(found, f"--rows {pattern}: no such row; this experiment has {', '.join(names)}")
        wanted.update(found)
    return [row for row in table if row.name in wanted]
