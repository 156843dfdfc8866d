"""A run's metrics as one CSV file that survives a resume."""

import csv
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities import rank_zero_only

from muntin.files.tables import write_table


class CSVLog(Logger):
    """Writes `metrics.csv`, a row a step. Lightning's CSVLogger would erase the rows from before a resume."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path = folder / "metrics.csv"
        self.rows: dict[int, dict[str, Any]] = {}
        self.due = 0.0

    @property
    def name(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self.path.parent)

    @property
    def version(self) -> str:
        return ""

    def keep_until(self, step: int) -> None:
        """Take over the rows of the steps that a resumed run will not repeat."""
        if self.path.is_file():
            with self.path.open(encoding="utf-8", newline="") as file:
                self.rows = {int(row["step"]): row for row in csv.DictReader(file) if int(row["step"]) <= step}

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """They are in `config.yaml`."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        done = (step or 0) + 1
        self.rows.setdefault(done, {"step": done}).update({name: round(value, 6) for name, value in metrics.items()})
        if time.monotonic() > self.due or any(name.startswith("val/") for name in metrics):
            self._write()

    @rank_zero_only
    def finalize(self, status: str) -> None:
        if self.rows:
            self._write()

    def _write(self) -> None:
        header = list(dict.fromkeys(name for row in self.rows.values() for name in row))
        write_table(self.path, header, ([row.get(name, "") for name in header] for row in self.rows.values()))
        self.due = time.monotonic() + 10
