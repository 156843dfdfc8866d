"""A building classifier: its answer, whether the picture is fit to answer from, and where it looked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from muntin.files.checkpoints import Checkpoint, load_weights
from muntin.networks import Tensors
from muntin.networks.backbone import NoRandomWeights
from muntin.networks.class_head import Head
from muntin.networks.pooled_backbone import Maps, PooledBackbone

Pooling = Literal["all", "mean"]
BACKBONE = "vit_base_patch14_dinov2.lvd142m"
SIDE = 168


class Classifier(nn.Module):
    """Reads (n, 3, side, side) pictures from 0 to 1: `probabilities` (n, classes), `novelty` and `usable` (n).

    Args:
        backbone: A timm model name.
        side: The pictures' side in pixels; by default, the model's own.
        depths: How many of the backbone's depths are pooled.
        pooling: The head reads `all` of mean, maximum and class token, or the `mean` alone.
        classes: The classes' names.
        positive: The place among them of the class to screen for.
    """

    def __init__(
        self,
        backbone: str = BACKBONE,
        side: int | None = SIDE,
        depths: int = 4,
        pooling: Pooling = "all",
        classes: Sequence[str] = (),
        positive: int | None = None,
    ) -> None:
        super().__init__()
        self.features = PooledBackbone(backbone, side, depths)
        self.side, self.pooling = self.features.side, pooling
        self._built = {"backbone": backbone, "side": self.side, "depths": depths, "pooling": pooling}
        self.set_classes(classes, positive)

    @property
    def settings(self) -> dict[str, Any]:
        return self._built | {"classes": self.head.classes, "positive": self.head.positive}

    @property
    def picture_shape(self) -> tuple[int, int, int]:
        return 3, self.side, self.side

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, path: Path | str) -> Classifier:
        with NoRandomWeights():
            network = cls(**checkpoint["muntin"]["network"])
        load_weights(network, checkpoint, path, "network.")
        return network.eval().to(memory_format=torch.channels_last)

    def set_classes(self, classes: Sequence[str], positive: int | None) -> None:
        """Start a new head."""
        columns = self.features.columns
        reads = [part for (_, pool), part in columns.items() if self.pooling in ("all", pool) and pool != "subject"]
        self.head = Head(self.features.width, reads, columns[self.features.last, "subject"], classes, positive)

    def forward(self, pictures: Tensor) -> Tensors:
        return self.head.forward(self.features(pictures))

    def explain(self, pictures: Tensor) -> tuple[Tensors, Tensor]:
        """The answers, and (n, h, w) maps of where each picture speaks for its best guess."""
        maps = self.features.maps(pictures)
        read = self.head.forward(self.features.pool(maps))
        return read, self._activation(maps, read["probabilities"].argmax(1))

    def _activation(self, maps: Maps, classes: Tensor) -> Tensor:
        """What each place adds to the logit of each picture's class, above the other classes and the other places.

        Under mean pooling this is Zhou's class activation map. A maximum is shared out among the places that come
        near it, and a transformer's class token, which has no place, is left out.
        """
        head = self.head
        weights = torch.zeros(len(classes), self.features.width, device=classes.device)
        final, _ = head.final_weights()
        weights[:, head.read] = (final - final.mean(0))[classes]
        size, total = max((grid.shape[-2:] for grid, _ in maps[-2:]), key=lambda shape: shape[0]), torch.zeros(())
        for depth, (grid, _) in enumerate(maps):
            grid = grid.float() - grid.float().mean((2, 3), keepdim=True)
            sharpened = 2 * grid / (grid.std((2, 3), correction=0, keepdim=True) + 1e-6)
            peaks = sharpened.flatten(2).softmax(2).view_as(grid) * grid[0, 0].numel()
            of_mean, of_max = (weights[:, self.features.columns[depth, pool], None, None] for pool in ("mean", "max"))
            heat = ((of_mean + of_max * peaks) * grid).sum(1, keepdim=True)
            total = total + functional.interpolate(heat, size, mode="bilinear", antialias=True)[:, 0]
        return total
