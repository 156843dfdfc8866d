"""SURF's neural engine, from "Building Information Modeling and Classification by Visual Learning At A City Scale"."""

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from muntin.networks import Tensors
from muntin.networks.neighbour_net import NeighbourNet


class SURFTask(LightningModule):
    """Learns to weigh a building's neighbours so that their values forecast its own.

    A batch has the network's `pairs` and `prior`, the donors' `values` (n, donors), and the `truth` (n).

    Args:
        features: How many describe each pair of a building and a donor.
        numeric: Whether the values are numbers, scored by the continuous ranked probability score, or class numbers.
        lr: The highest learning rate.
    """

    def __init__(self, features: int, numeric: bool, lr: float = 1e-2) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.network, self.numeric, self.lr = NeighbourNet(features), numeric, lr

    def training_step(self, batch: Tensors, batch_idx: int) -> Tensor:
        weights, truth = self.network(batch["pairs"], batch["prior"]), batch["truth"][:, None]
        if not self.numeric:
            return -((weights * (batch["values"] == truth)).sum(1) + 0.05).log().mean()
        values, order = batch["values"].sort(1)
        weights = weights.gather(1, order)
        below = weights.cumsum(1)[:, :-1]
        return ((weights * (values - truth).abs()).sum(1) - (below * (1 - below) * values.diff(dim=1)).sum(1)).mean()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        optimizer = torch.optim.AdamW(self.parameters(), self.lr, weight_decay=0.1)
        steps = int(self.trainer.estimated_stepping_batches)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
