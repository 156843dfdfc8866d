"""A training step with a learning-rate schedule, which one GPU replays as a CUDA graph."""

import math
from typing import Any

import torch
from torch import Tensor

from muntin.files.errors import require
from muntin.lightning_modules.base import BaseTask
from muntin.networks import Tensors
from muntin.networks.cuda_graph import GraphedGradients


class ScheduledTask(BaseTask):
    """A task that supplies `losses`, and has `lr`, `schedule` and `cuda_graph` among its `settings`."""

    settings: Any

    def __init__(self) -> None:
        super().__init__()
        self.automatic_optimization = False
        self._graph: GraphedGradients | None = None
        self._seed = torch.initial_seed()

    def losses(self, batch: Tensors) -> tuple[Tensors, Tensor]:
        """The named losses, and the sum to descend."""
        raise NotImplementedError

    @property
    def done(self) -> float:
        """How much of the run lies behind the middle of this step."""
        return float((self.global_step + 0.5) / self._steps)

    def seed_step(self) -> None:
        """Make what the network draws depend only on the seed, the rank and the step."""
        torch.manual_seed(hash((self._seed, self.global_rank, self.global_step)))

    def on_train_start(self) -> None:
        require(
            self.trainer.precision in ("32-true", "bf16-mixed"), "--trainer.precision must be 32-true or bf16-mixed"
        )
        self._steps, self._graph = self.trainer.estimated_stepping_batches, None
        require(0 < self._steps < math.inf, "the schedule needs an end: set --trainer.max_epochs or max_steps")

    def training_step(self, batch: Tensors, batch_idx: int) -> None:
        if self.settings.cuda_graph and self.device.type == "cuda" and self.trainer.world_size == 1:
            self._graph = self._graph or GraphedGradients(self.compute_gradients, self, batch)
            losses = self._graph(batch)
        else:
            self.zero_grad()
            losses = self.compute_gradients(batch)

        lr = self.settings.lr
        if self.settings.schedule == "cosine":
            lr *= min(self.done / 0.05, 1) * (1 + math.cos(math.pi * self.done)) / 2
        for optimizer in self.trainer.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = lr
        optimizers: Any = self.optimizers()
        first, *others = optimizers if isinstance(optimizers, list) else [optimizers]
        first.step()
        for other in others:
            other.optimizer.step()  # Stepped bare, so that `global_step` counts batches.
        # Reading a loss waits for the GPU, so only the steps that are written down do.
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if self.global_step % every == 0 or self.global_step == self._steps:
            self.log_dict({f"train/{name}": value for name, value in losses.items()} | {"lr": lr})

    def on_validation_model_zero_grad(self) -> None:
        """The CUDA graph owns the gradients, so they stay."""

    def compute_gradients(self, batch: Tensors) -> Tensors:
        """Set the gradients, and return the losses."""
        losses, total = self.losses(batch)
        self.manual_backward(total, inputs=[weight for weight in self.parameters() if weight.requires_grad])
        return {name: value.detach() for name, value in losses.items()}
