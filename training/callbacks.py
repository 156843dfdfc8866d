"""Checkpoints, stopping on a signal or on divergence, the progress bar, and logged outputs."""

import logging
import math
import signal
import threading
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, TQDMProgressBar
from lightning.pytorch.loggers import WandbLogger
from lightning.pytorch.plugins import TorchCheckpointIO
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from muntin.files.atomic import replacing
from muntin.files.checkpoints import read_checkpoint, write_checkpoint
from muntin.files.errors import MuntinError, require
from muntin.files.tables import write_table
from muntin.lightning_modules.base import BaseTask

log = logging.getLogger(__name__)


class SafeCheckpointIO(TorchCheckpointIO):
    """Atomic saves, and loads that run no code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return read_checkpoint(path)


class RunCheckpoints(Checkpoint):
    """Keeps `best.ckpt` and `last.ckpt`, never with broken weights, and saves before leaving on SIGTERM or Ctrl-C."""

    def __init__(self, folder: Path) -> None:
        self.best_path, self.last_path = folder / "best.ckpt", folder / "last.ckpt"
        self.best: dict[str, float] = {}
        self.signal, self.stale = 0, 0

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "stale": self.stale}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"] if self.best_path.is_file() else {}
        self.stale = state_dict.get("stale", 0) if self.best else 0

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        same = trainer.strategy.broadcast(trainer.global_step) == trainer.global_step
        require(
            trainer.strategy.reduce_boolean_decision(same),
            f"{self.last_path}: not every node can read it; resuming needs --out on shared storage",
        )
        self.best, self.stale = trainer.strategy.broadcast((self.best, self.stale))
        self._stop_if_stale(trainer, task)
        # Lightning's own handler talks to the other ranks, which may be waiting in backward.
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, self._remember)

    def _remember(self, number: int, frame: FrameType | None) -> None:
        if number == self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number

    def on_train_batch_end(self, trainer: Trainer, task: LightningModule, *_: Any) -> None:
        if trainer.global_step % 50 == 0:  # Each check waits for the GPU.
            self._check_weights(trainer, task)
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # So that Lightning validates the final weights.
        elif not trainer.is_last_batch:  # The epoch's validation comes first, or a resumed run would skip it.
            self._leave_if_asked(trainer, task)

    def on_validation_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._check_weights(trainer, task)

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, BaseTask) and task.evaluation
        if trainer.sanity_checking:
            return
        metrics = task.evaluation.metrics | {"step": trainer.global_step}
        if not math.isfinite(metrics["loss"]):
            self._diverged(trainer)
        if trainer.strategy.broadcast(not self.best or task.shortfall(metrics) < task.shortfall(self.best)):
            self.best, self.stale = metrics, 0
            trainer.save_checkpoint(self.best_path, weights_only=False)
        else:
            self.stale += 1
            self._stop_if_stale(trainer, task)

    def _stop_if_stale(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, BaseTask)
        if task.patience and self.stale >= task.patience:
            trainer.should_stop = True
            if trainer.is_global_zero:
                log.info("\nStopping early: the last %d validations brought no better checkpoint", self.stale)

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._save_last(trainer, task)
        self._leave_if_asked(trainer, task)

    def on_train_end(self, trainer: Trainer, task: LightningModule) -> None:
        if not self.best:  # Validation was turned off.
            trainer.save_checkpoint(self.best_path, weights_only=False)

    def _save_last(self, trainer: Trainer, task: LightningModule) -> None:
        self._check_weights(trainer, task)
        trainer.save_checkpoint(self.last_path, weights_only=False)

    def _leave_if_asked(self, trainer: Trainer, task: LightningModule) -> None:
        asked = bool(self.signal)
        if trainer.strategy.reduce_boolean_decision(asked, all=False) if trainer.world_size > 1 else asked:
            self._save_last(trainer, task)
            if trainer.is_global_zero:
                log.info("\nStopped at step %d. Wrote %s", trainer.global_step, self.last_path)
                log.info("Resume with the same command and --out %s", self.last_path.parent)
            # Lightning kills a node's first process as soon as another fails, so only the first reports the signal.
            raise SystemExit(0 if trainer.local_rank else 128 + (self.signal or signal.SIGTERM))

    def _check_weights(self, trainer: Trainer, task: LightningModule) -> None:
        weights = [value for value in task.state_dict().values() if value.is_floating_point()]
        if not trainer.strategy.reduce_boolean_decision(bool(torch.nn.utils.get_total_norm(weights).isfinite())):
            self._diverged(trainer)

    def _diverged(self, trainer: Trainer) -> None:
        if trainer.local_rank:
            raise SystemExit(0)
        kept = f"{self.best_path} is kept, from step {self.best['step']}" if self.best else "No checkpoint was good yet"
        raise MuntinError(f"training diverged by step {trainer.global_step}. {kept}. Try a lower --model.lr")


class StepBar(TQDMProgressBar):
    """Lightning's bar, with the right total in an epoch that is cut short or resumed."""

    def on_train_batch_start(self, trainer: Trainer, task: LightningModule, batch: Any, batch_idx: int) -> None:
        left = trainer.estimated_stepping_batches - trainer.global_step
        self.train_progress_bar.total = min(self.total_train_batches, batch_idx + left)
        self.train_progress_bar.set_description(f"Epoch {trainer.current_epoch}", refresh=False)


class LogOutputs(Callback):
    """Writes the task's tables and pictures after each validation to the run's folder, and its pictures to W&B too."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def on_validation_end(self, trainer: Trainer, task: LightningModule) -> None:
        assert isinstance(task, BaseTask)
        if trainer.is_global_zero:
            for name, (header, rows) in task.tables().items():
                write_table(self.folder / name, header, rows)

    def on_validation_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: dict[str, Tensor], batch_idx: int, *_: int
    ) -> None:
        assert isinstance(task, BaseTask)
        if batch_idx or not trainer.is_global_zero or trainer.sanity_checking:
            return
        for name, picture in task.pictures(batch).items():
            path = self.folder / "pictures" / f"{name}-{trainer.global_step:06d}.png"
            with replacing(path) as scratch:
                to_pil_image(picture.cpu()).save(scratch, compress_level=3)
            for logger in trainer.loggers:
                if isinstance(logger, WandbLogger):
                    logger.log_image(name, [str(path)], step=trainer.global_step - 1)
