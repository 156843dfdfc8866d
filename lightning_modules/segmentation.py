"""A class for each pixel, and if asked each cube as an object of its own."""

from typing import Any, Literal

import cv2
import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from muntin.files.checkpoints import Checkpoint, read_checkpoint
from muntin.files.errors import require
from muntin.files.masks import IGNORE, overlay, palette
from muntin.lightning_modules.base import Evaluation
from muntin.lightning_modules.mask_scores import class_scores, pair_counts, panoptic_counts, panoptic_scores
from muntin.lightning_modules.scheduled import ScheduledTask
from muntin.networks import Tensors
from muntin.networks.cube_fields import cube_losses
from muntin.networks.mask_losses import mask_losses, penalties
from muntin.networks.muon import optimizers_for
from muntin.networks.segmenter import OWN, SMP, Segmenter
from muntin.networks.winograd import use_winograd

SHOWN = 8


class SegmentationTask(ScheduledTask):
    """The task of "Semantic segmentation for building wooden cube houses". The best checkpoint has the best mean IoU.

    Args:
        architecture: `res_unet`; the paper's `light_unet`, `linknet` or `pspnet`; or any of
            segmentation-models-pytorch, such as `smp.FPN` or `smp.DeepLabV3Plus`.
        encoder: A timm model for `linknet`, `pspnet` and `smp.`, which also takes its own encoders' names.
        pretrained: Start an encoder from ImageNet weights, and a `res_unet` in colour from the shipped ones.
        init_from: Start from this checkpoint's weights instead. Its classes may differ.
        stride: For `pspnet`, the stride of the encoder's last map. At 8, the paper's, the encoder is dilated.
        dropout: For `light_unet` and `linknet`: in the encoder, the bottleneck and the decoder.
        grey: Turn pictures to grey, after augmentation.
        cubes: Also find each cube as an object, and how it lies, which `plan` needs.
        optimizer: `muon` steps the inner layers with Muon, and only the rest with AdamW.
        lr: The learning rate.
        schedule: `cosine` warms up and then decays to nothing.
        weight_decay: The share that weights shrink by, times the learning rate, as in AdamW.
        l1: The factor of a penalty on the sum of the weights' absolute values.
        l2: The factor of a penalty on the sum of their squares.
        dice: The weight of the Dice loss, in which every class counts equally.
        focal: The focal loss's exponent. At 0 it is plain cross-entropy.
        balance: Weigh each class by its share of the pixels to the power of minus this.
        patience: Stop early, after this many validations with no better checkpoint.
        cuda_graph: On one GPU, replay each step as a CUDA graph.
    """

    kind = "masks"
    shown = ("miou", "pq")
    curves = ("miou", "f1", "pq")
    network: Segmenter

    def __init__(
        self,
        architecture: str = "res_unet",
        encoder: str = "resnet18.tv_in1k",
        pretrained: bool = True,
        init_from: str | None = None,
        stride: Literal[8, 16, 32] = 32,
        dropout: tuple[float, float, float] = (0.0, 0.0, 0.0),
        grey: bool = False,
        cubes: bool = False,
        optimizer: Literal["adam", "muon"] = "adam",
        lr: float = 1e-3,
        schedule: Literal["cosine", "constant"] = "cosine",
        weight_decay: float = 0.05,
        l1: float = 0.0,
        l2: float = 0.0,
        dice: float = 0.5,
        focal: float = 0.0,
        balance: float = 0.0,
        patience: int | None = None,
        cuda_graph: bool = True,
    ) -> None:
        super().__init__()
        known = architecture in OWN or architecture.startswith(SMP)
        require(known, f"--model.architecture must be {', '.join(OWN)}, or one of smp's, such as {SMP}FPN")
        require(lr > 0 and all(0 <= share < 1 for share in dropout), "--model.lr must be above 0, and dropout below 1")
        require(
            min(weight_decay, l1, l2, dice, focal, balance, patience or 0) >= 0,
            "the --model numbers cannot be negative",
        )
        self.save_hyperparameters(logger=False)
        self.hparams["init_from"], self.hparams["dropout"] = init_from and str(init_from), list(dropout)
        self.settings, self.patience = self.hparams, patience
        self._class_weights: Tensor | None = None

    def start(self, data: Any) -> None:
        shipped = self.settings.pretrained and self.settings.architecture == "res_unet" and not self.settings.grey
        path = self.settings.init_from or ("cubes" if shipped else None)
        self._build(data.classes, data.settings.side, data.settings.stretch, self.settings.pretrained and not path)
        if path:
            checkpoint = read_checkpoint(path)
            self.network.take_weights(Segmenter.from_checkpoint(checkpoint, path), path)
            self.started_from = self.inherit(checkpoint)
        super().start(data)

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        super().on_load_checkpoint(checkpoint)
        if not self.classes:
            made = checkpoint["muntin"]["network"]
            self._build(made["classes"], made["side"], made["stretch"], False)

    def _build(self, classes: list[str], side: int, stretch: bool, pretrained: bool) -> None:
        shape = {key: self.settings[key] for key in ("architecture", "encoder", "stride", "dropout", "grey", "cubes")}
        self.classes, self.network = classes, Segmenter(classes, side, stretch, **shape, pretrained=pretrained)
        use_winograd(self.network)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        self.network.use_square(data.settings.side, data.settings.stretch)

    def describe(self) -> dict[str, Any]:
        return dict(self.network.settings)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        head, muon = set(self.network.head.parameters()), self.settings.optimizer == "muon"
        inner = [weight for weight in self.parameters() if muon and weight not in head]
        return optimizers_for(self.parameters(), inner, self.settings.lr, self.settings.weight_decay)

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.settings.balance:
            shares = self.trainer.datamodule.class_shares().clip(1e-4)  # type: ignore[attr-defined]
            self._class_weights = torch.tensor(shares**-self.settings.balance, dtype=torch.float32, device=self.device)

    def training_step(self, batch: Tensors, batch_idx: int) -> None:
        self.seed_step()  # For dropout.
        super().training_step(batch, batch_idx)

    def losses(self, batch: Tensors) -> tuple[Tensors, Tensor]:
        settings, count = self.settings, len(self.classes)
        logits = self.network.logits(batch["image"]).to(torch.float32, memory_format=torch.contiguous_format)
        logits, fields = logits.split([count, logits.shape[1] - count], 1) if settings.cubes else (logits, logits)
        losses = mask_losses(logits, batch["mask"], self._class_weights, settings.focal, bool(settings.dice))
        losses |= cube_losses(fields, batch["objects"], batch["sightings"]) if settings.cubes else {}
        losses |= penalties([weight for weight in self.parameters() if weight.ndim > 1], settings.l1, settings.l2)
        factors = {"dice": settings.dice, "joins": 2.0}
        total = torch.stack([factors.get(name, 1) * loss for name, loss in losses.items()]).sum()
        return losses | {"loss": total}, total

    def read(self, batch: Tensors) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """For a batch of one: the logits, and the mask and the objects at the size of its labels."""
        height, width = batch["mask"].shape[1:]
        return self.network.read(self.network.logits(batch["image"].to(self.device))[0], (width, height))

    def observe(self, batch: Tensors) -> Tensors:
        logits, mask, objects = self.read(batch)
        truth, cubes, count = batch["mask"][0].cpu().numpy(), batch["objects"][0].cpu().numpy(), len(self.classes)
        small = torch.from_numpy(cv2.resize(truth, logits.shape[:0:-1], interpolation=cv2.INTER_NEAREST_EXACT)).long()
        found = {
            "confusion": pair_counts(truth, mask, count, count),
            "loss": mask_losses(torch.from_numpy(logits)[None], small[None], None, 0, False)["cross_entropy"].numpy(),
            "panoptic": np.zeros(4) if objects is None or (cubes == IGNORE).all() else panoptic_counts(cubes, objects),
        }
        return {key: torch.tensor(value)[None] for key, value in found.items()}

    def evaluate(self, observed: Tensors, calibrate: bool) -> Evaluation:
        iou, f1 = class_scores(observed["confusion"].sum(0).numpy())
        metrics = {"loss": observed["loss"].mean().item(), "miou": float(np.nanmean(iou)), "f1": float(np.nanmean(f1))}
        if (counts := observed["panoptic"].sum(0).numpy()).any():
            metrics |= panoptic_scores(counts)
        for name, values in (("iou", iou), ("f1", f1)):
            metrics |= {
                f"{name}/{kind}": value for kind, value in zip(self.classes, values.tolist(), strict=True) if value >= 0
            }
        return Evaluation(metrics, observed, {"index": observed["index"]})

    def shortfall(self, metrics: dict[str, float]) -> float:
        """For a network that finds cubes, panoptic quality counts too."""
        return -metrics["miou"] - metrics.get("pq", 0)

    def pictures(self, batch: Tensors) -> dict[str, Tensor]:
        """Some validation pictures above their labels and the answers."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        columns, colours = [], palette(self.classes)
        for index in np.unique(np.linspace(0, len(data.names("val")) - 1, SHOWN).astype(int)):
            one = data.scoring_batch("val", np.array([index]))
            _, mask, objects = self.read(one)
            pixels = (one["image"][0].permute(1, 2, 0) * 255).byte().numpy()
            pixels = cv2.resize(pixels, mask.shape[::-1])
            views = [pixels, overlay(pixels, one["mask"][0].numpy(), colours), overlay(pixels, mask, colours)]
            views += [] if objects is None else [overlay(pixels, objects, palette(["background"]))]
            columns.append(np.vstack([cv2.resize(view, (192, 192), interpolation=cv2.INTER_AREA) for view in views]))
        return {"overlays": torch.from_numpy(np.hstack(columns)).permute(2, 0, 1)}
