"""What every task shares: the checkpoint's record, and scoring that is exact on any number of devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, distributed

from muntin.files.checkpoints import FORMAT, Checkpoint, load_weights
from muntin.files.errors import InputError
from muntin.networks import Tensors

EARLIER = "; before that, "


@dataclass
class Evaluation:
    """One pass over validation or test data: the figures, and each item's prediction beside its labels."""

    metrics: dict[str, float]
    predicted: Tensors
    truth: Tensors


class BaseTask(LightningModule):
    """A task supplies `observe` and `evaluate`, and scores `loss` among its metrics.

    Attributes:
        kind: What the checkpoint reads. The commands pick their reader and report by it.
        curves: The validation figures that a run draws beside its losses, if any.
        evaluation: The latest validation or test pass.
        trained_on: One line on the data behind the weights.
        seen: Digests of the pictures that the weights were trained or chosen on.
        classes: The classes' names, where they come from the data.
        patience: A run stops after this many validations with no new best checkpoint.
    """

    kind: ClassVar[str]
    shown: ClassVar[tuple[str, ...]] = ()
    curves: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        super().__init__()
        self.evaluation: Evaluation | None = None
        self.trained_on = ""
        self.started_from = ""
        self._has_weights = False
        self.seen = np.zeros(0, np.int64)
        self.classes: list[str] = []
        self.patience: int | None = None
        self._observed: list[Tensors] = []

    def start(self, data: Any) -> None:
        """Load the weights that a new run on this DataModule begins with. A resumed run never needs them."""
        self._has_weights = True

    def setup(self, stage: str) -> None:
        if stage == "fit" and not (self._has_weights or self.trainer.ckpt_path):
            self.start(self.trainer.datamodule)  # type: ignore[attr-defined]

    def restore(self, checkpoint: Checkpoint, path: Path) -> int:
        """Take a checkpoint's weights and its record of the data behind them, and return its step."""
        self.on_load_checkpoint(checkpoint)
        load_weights(self, checkpoint, path)
        return int(checkpoint["global_step"])

    def inherit(self, checkpoint: Checkpoint) -> str:
        """Count another checkpoint's pictures as seen, and return what it was trained on."""
        self.seen = np.union1d(self.seen, checkpoint["muntin"]["seen"].numpy())
        return str(checkpoint["muntin"]["trained_on"])

    def use_regressor(self, path: Path) -> None:
        """Pair the model with a stage-2 regressor."""
        raise InputError("--regressor_path is for window models")

    def describe(self) -> dict[str, Any]:
        """Plain values from which the network can be rebuilt without Lightning."""
        raise NotImplementedError

    def observe(self, batch: Tensors) -> Tensors:
        """What scoring needs of each item in a batch."""
        raise NotImplementedError

    def evaluate(self, observed: Tensors, calibrate: bool) -> Evaluation:
        """Score all items at once. `calibrate` is set on validation during a fit, and never on a test."""
        raise NotImplementedError

    def shortfall(self, metrics: dict[str, float]) -> float:
        """The figure that is lowest for the best checkpoint, from a validation's figures and its `step`."""
        return metrics["loss"]

    def pictures(self, batch: Tensors) -> dict[str, Tensor]:
        """Named (3, h, w) pictures to log, given a validation batch."""
        return {}

    def tables(self) -> dict[str, tuple[Sequence[str], Sequence[Sequence[object]]]]:
        """Tables for the run's folder that are new since the last call, as a header and rows by file name."""
        return {}

    def validation_step(self, batch: Tensors, batch_idx: int) -> None:
        if len(batch["index"]):
            observed = self.observe(batch) | {"index": batch["index"]}
            self._observed.append({key: value.cpu() for key, value in observed.items()})

    test_step = validation_step

    def on_validation_start(self) -> None:
        # Under manual optimisation each rank keeps batch-norm statistics of its own.
        if self.trainer.world_size > 1:
            for buffer in self.buffers():
                distributed.broadcast(buffer, 0)

    def on_validation_epoch_end(self) -> None:
        self._finish("val")

    def on_test_epoch_end(self) -> None:
        self._finish("test")

    def from_all_ranks(self, own: Any) -> list[Any]:
        """Each rank's `own`, in their order."""
        ranks = [own] * self.trainer.world_size
        if len(ranks) > 1:
            distributed.all_gather_object(ranks, own)
        return ranks

    def _finish(self, stage: str) -> None:
        parts, self._observed = [part for rank in self.from_all_ranks(self._observed) for part in rank], []
        order = torch.cat([part["index"] for part in parts]).argsort()
        observed = {key: torch.cat([part[key] for part in parts])[order] for key in parts[0]}
        self.evaluation = self.evaluate(observed, calibrate=self.trainer.state.fn == "fit")
        for name, value in self.evaluation.metrics.items():
            self.log(f"{stage}/{name}", value, prog_bar=name in self.shown)

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        lines = dict.fromkeys([data.described["train"], *self.started_from.split(EARLIER)])
        self.trained_on = EARLIER.join(filter(None, lines))
        checkpoint["muntin"] = {
            "format": FORMAT,
            "kind": self.kind,
            "network": self.describe(),
            "model": _section(self),
            "data": _section(data),
            "trainer": {"max_epochs": self.trainer.max_epochs, "max_steps": self.trainer.max_steps},
            "trained_on": self.trained_on,
            "data_line": data.described["train"],
            "started_from": self.started_from,
            "chosen_on": data.described["val"],
            "seen": torch.from_numpy(np.union1d(self.seen, data.pictures_used())),
        }

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.trained_on, self.started_from = self.inherit(checkpoint), checkpoint["muntin"]["started_from"]
        self._has_weights = True
        data = getattr(self._trainer, "datamodule", None)
        if data and data.described.get("train") not in (None, checkpoint["muntin"]["data_line"]):
            self.started_from = self.trained_on  # The run goes on with other data.


def _section(module: Any) -> dict[str, Any]:
    """The config that builds a task or a DataModule again."""
    arguments = {name: value for name, value in module.hparams.items() if not name.startswith("_")}
    return {"class_path": f"{type(module).__module__}.{type(module).__qualname__}", "init_args": arguments}
