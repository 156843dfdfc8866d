"""Finding the windows on a façade."""

from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor

from muntin.files.checkpoints import load_weights, read_checkpoint
from muntin.files.errors import require
from muntin.grammar.sketch import boxed
from muntin.lightning_modules.base import Evaluation
from muntin.lightning_modules.box_scores import best_threshold, box_scores, matched
from muntin.lightning_modules.scheduled import ScheduledTask
from muntin.networks import Tensors
from muntin.networks.detector import FAINT, Architecture, Detector

LEVELS = 1000
"""Scores are counted in this many steps, so that every picture's counts have one shape."""


class DetectionTask(ScheduledTask):
    """A window detector. The best checkpoint has the best average precision, and `loss` is one minus that.

    Args:
        architecture: `dense` answers at each place of a heat map. `faster_rcnn` is the window paper's.
        backbone: A timm model with the strides of a ResNet.
        pretrained: Start the backbone from ImageNet weights.
        init_from: Start from this checkpoint's weights instead. `detector` names the shipped ones.
        lr: AdamW's learning rate.
        weight_decay: Decoupled weight decay.
        schedule: `cosine` warms up over 5% of the run, and then falls to 0.
        cuda_graph: On one GPU, replay a dense detector's step as a CUDA graph.
    """

    kind = "boxes"
    shown = ("f1", "average_precision")
    network: Detector

    def __init__(
        self,
        architecture: Architecture = "dense",
        backbone: str = "resnet18.tv_in1k",
        pretrained: bool = True,
        init_from: str | None = None,
        lr: float = 1e-3,
        weight_decay: float = 0.05,
        schedule: Literal["cosine", "constant"] = "cosine",
        cuda_graph: bool = True,
    ) -> None:
        super().__init__()
        require(lr > 0 and weight_decay >= 0, "--model.lr must be above 0, and weight_decay not below")
        self.save_hyperparameters(logger=False)
        self.hparams["init_from"] = init_from and str(init_from)
        self.hparams["cuda_graph"] = cuda_graph and architecture == "dense"
        self.settings = self.hparams
        self.network = Detector(architecture, backbone)

    def start(self, data: Any) -> None:
        require(data.settings.crop, "the detector learns from squares of façades: set --data.crop, such as 256")
        if path := self.settings.init_from:
            checkpoint = read_checkpoint(path)
            load_weights(self.network, checkpoint, path, "network.")
            self.started_from = self.inherit(checkpoint)
        elif self.settings.pretrained:
            self.network.load_pretrained()
        super().start(data)

    def describe(self) -> dict[str, Any]:
        return self.network.settings

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.AdamW(
            self.parameters(), self.settings.lr, weight_decay=self.settings.weight_decay, fused=True
        )

    def training_step(self, batch: Tensors, batch_idx: int) -> None:
        if self.settings.architecture == "faster_rcnn":  # It samples its proposals.
            self.seed_step()
        super().training_step(batch, batch_idx)

    def losses(self, batch: Tensors) -> tuple[Tensors, Tensor]:
        losses = self.network.losses(batch["image"], batch["boxes"])
        total = torch.stack(list(losses.values())).sum()
        return losses | {"loss": total}, total

    def observe(self, batch: Tensors) -> Tensors:
        truth = batch["boxes"][0].cpu().numpy()
        boxes, scores = self.network.find(batch["pixels"][0].cpu().numpy(), FAINT)
        counts = np.zeros((2, LEVELS + 1), np.int32)
        np.add.at(counts, ((matched(boxes, truth) >= 0).astype(int), (scores * LEVELS).astype(int)), 1)
        return {"counts": torch.from_numpy(counts)[None], "labelled": torch.tensor([len(truth)])}

    def evaluate(self, observed: Tensors, calibrate: bool) -> Evaluation:
        counts, labelled = observed["counts"].sum(0).numpy(), int(observed["labelled"].sum())
        right, levels = (np.repeat(axis.ravel(), counts.ravel()) for axis in np.indices(counts.shape))
        found = ((levels + 0.5) / LEVELS, right == 1, labelled)
        if calibrate:
            self.network.threshold.fill_(round(best_threshold(*found), 3))
        metrics = box_scores(*found, self.network.threshold.item()) | {"threshold": self.network.threshold.item()}
        return Evaluation(metrics | {"loss": 1 - metrics["average_precision"]}, observed, {"index": observed["index"]})

    def pictures(self, batch: Tensors) -> dict[str, Tensor]:
        pixels = batch["pixels"][0].cpu().numpy()
        drawn = {"#3ddc84": batch["boxes"][0].cpu().numpy(), "#ffd400": self.network.find(pixels)[0]}
        return {"boxes": pil_to_tensor(boxed(Image.fromarray(pixels), drawn))}
