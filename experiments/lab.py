"""What an experiment is made of, and the training runs that experiments share."""

import gc
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from muntin.files.atomic import write_text
from muntin.files.checkpoints import read_checkpoint
from muntin.files.documents import read_json
from muntin.files.errors import require
from muntin.training import commands

Figures = dict[str, Any]
"""Scores by name, beside `count`, `steps`, `minutes`, `trained_on` and `scored_on`."""


class Run(BaseModel):
    """One `fit`. It has ended once it has `steps`."""

    folder: Path = Field(Path(), exclude=True)
    options: list[str]
    seconds: float = 0.0
    steps: int = 0

    @property
    def best(self) -> Path:
        return self.folder / "best.ckpt"

    @property
    def cost(self) -> Figures:
        return {"steps": self.steps, "minutes": self.seconds / 60}

    def test(self, *options: str, out: str = "test") -> Figures:
        """The best checkpoint's figures on test data. Its report goes to the folder `out`, inside the run's."""
        return commands.test(f"--ckpt_path={self.best}", *options, f"--out={self.folder / out}") | self.cost


@dataclass(frozen=True)
class Lab:
    """The settings of one seed of an experiment. `length` is a share of the full one."""

    folder: Path
    length: float
    seed: int
    data: Path | None
    other_data: Path | None
    options: Sequence[str]

    def share_of(self, full: int) -> int:
        """This much of a number of steps or epochs, and at least one."""
        return math.ceil(round(full * self.length, 6))

    def steps(self, full: int) -> list[str]:
        """The options that stop a recipe of `full` steps at this length."""
        return [] if self.length == 1 else [f"--trainer.max_steps={self.share_of(full)}"]

    def train(self, name: str, *options: str) -> Run:
        """Run or resume `fit`, unless a run of this name, length and seed has ended."""
        folder = self.folder / "runs" / f"{name}-{self.length:g}-seed{self.seed}"
        run, record = Run(folder=folder, options=[*options, *self.options]), folder / "run.json"
        if record.is_file():
            saved = read_json(record, Run)
            require(saved.options == run.options, f"{folder}: ran with other data or options; choose another --out")
            run.seconds, run.steps = saved.seconds, saved.steps
        if run.steps:
            return run
        last, start = folder / "last.ckpt", time.perf_counter()
        try:
            commands.fit(*run.options, f"--seed_everything={self.seed}", f"--out={folder}")
            run.steps = int(read_checkpoint(last)["global_step"])
        finally:
            if last.is_file():
                run.seconds += time.perf_counter() - start
                write_text(record, run.model_dump_json(indent=2))
        gc.collect()  # A trainer and its task hold each other, and with them the GPU's memory.
        last.unlink()  # It only serves to resume, and the paper's takes 400 MB.
        return run


@dataclass(frozen=True)
class Row:
    """One line of a table.

    Args:
        name: What `--rows` calls it.
        label: What the table calls it.
        measure: Trains what it needs, and scores it.
        paper: The paper's figures for it, on the paper's own data.
        point: In an experiment that draws curves, the curve's name and the place on it.
    """

    name: str
    label: str
    measure: Callable[[Lab], Figures]
    paper: Mapping[str, float] = field(default_factory=dict)
    point: tuple[str, str] | None = None


@dataclass(frozen=True)
class Experiment:
    """A table. `figures` gives each score's caption, and `along` that of the axis, where it draws curves."""

    title: str
    figures: Mapping[str, str]
    rows: Callable[[Lab], list[Row]]
    along: str = ""
