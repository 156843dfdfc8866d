"""A building classifier: its answer, whether the picture is fit to answer from, and where it looked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from muntin.files.checkpoints import Checkpoint, load_weights
from muntin.networks import Tensors
from muntin.networks.linear_head import Solution, solve_head
from muntin.networks.pooled_backbone import Maps, PooledBackbone

Pooling = Literal["all", "mean"]
BACKBONE = "vit_small_patch14_dinov2.lvd142m"
UNUSABLE_SHARE = 0.04
NOVEL = "unlike the training pictures"


class Head(nn.Module):
    """Reads pooled features.

    A picture's `novelty` is the cosine distance from its centre's features to the nearest class's mean, moved halfway
    to what all classes have in common. It is usable if that is within `limit`, and nearer than the mean of any pictures
    labelled unusable.

    Args:
        width: The number of features.
        reads: The columns that tell the class.
        subject: The columns that tell what is in the picture's centre.
        classes: The classes' names.
        positive: The place among them of the class to screen for.
    """

    read: Tensor
    temperature: Tensor
    threshold: Tensor
    centres: Tensor
    limit: Tensor

    def __init__(
        self, width: int, reads: Sequence[slice], subject: slice, classes: Sequence[str], positive: int | None
    ) -> None:
        super().__init__()
        self.reads, self.subject, self.classes, self.positive = reads, subject, list(classes), positive
        self.register_buffer("read", torch.cat([torch.arange(width)[part] for part in reads]), persistent=False)
        self.weight = nn.Parameter(torch.zeros(len(classes), len(self.read)))
        self.bias = nn.Parameter(torch.zeros(len(classes)))
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("threshold", torch.zeros(()))
        self.register_buffer("centres", torch.zeros(len(classes) + 1, subject.stop - subject.start))
        self.register_buffer("limit", torch.full((), 2.0))

    def forward(self, features: Tensor) -> Tensors:
        return self.decode(self.logits(features), self.distances(features))

    def logits(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return functional.linear(features[:, self.read].float(), self.weight, self.bias)

    def distances(self, features: Tensor) -> Tensor:
        """To each class's centre, and last to that of the unusable pictures."""
        with torch.autocast(features.device.type, enabled=False):
            distances = 1 - self._subjects(features) @ functional.normalize(self.centres + self._common()).T
        return torch.where(self.centres.abs().sum(1) > 0, distances, 2)

    def decode(self, logits: Tensor, distances: Tensor) -> Tensors:
        novelty = distances[:, :-1].amin(1)
        usable = (novelty <= self.limit) & (novelty <= distances[:, -1])
        return {"probabilities": (logits / self.temperature).softmax(1), "novelty": novelty, "usable": usable}

    def solve(
        self, features: np.ndarray, labels: np.ndarray, groups: np.ndarray, unlabelled: np.ndarray | None = None
    ) -> Solution:
        """The best weights for these features, which `take` sets."""
        return solve_head(features, labels, groups, len(self.classes), self.reads, unlabelled)

    @torch.no_grad()
    def take(self, solution: Solution) -> None:
        self.weight.copy_(torch.from_numpy(solution.weight[:, self.read.cpu()]))
        self.bias.copy_(torch.from_numpy(solution.bias))

    @torch.no_grad()
    def set_centres(self, features: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        """Learn what each class looks like; a label of -1 is unusable.

        Returns:
            Each picture's distances, as they would be had its group not been among these.
        """
        subjects, labels = self._subjects(features), labels % len(self.centres)
        sums = torch.zeros_like(self.centres, device="cpu").index_add(0, labels, subjects)
        counts = labels.bincount(minlength=len(sums))
        self.centres.copy_(sums / counts.clamp(min=1)[:, None])
        distances = self.distances(features[:, : self.subject.stop].to(self.centres.device)).cpu()
        _, shared, sizes = (groups * len(sums) + labels).unique(return_inverse=True, return_counts=True)
        others = (counts[labels] - sizes[shared])[:, None]
        without = (sums[labels] - torch.zeros_like(subjects).index_add(0, shared, subjects)[shared]) / others.clamp(
            min=1
        )
        common = self._common().cpu() + (without - self.centres.cpu()[labels]) / len(self.classes)
        own = 1 - functional.cosine_similarity(subjects, without + common)[:, None]
        return distances.scatter(1, labels[:, None], torch.where(others > 0, own, 2))

    @torch.no_grad()
    def follow_centres(self, features: Tensor, labels: Tensor) -> None:
        """Move the centres toward a training batch, as the backbone changes. That of the unusable ones is dropped."""
        members = functional.one_hot(labels, len(self.centres)).T.float()
        counts = members.sum(1, keepdim=True)
        self.centres.lerp_((members @ self._subjects(features)).float() / counts.clamp(min=1), counts / (counts + 48))
        self.centres[-1] = 0

    def set_limit(self, distances: Tensor, share: float = UNUSABLE_SHARE) -> None:
        """Mark this share of good pictures as unusable, given the distances of some that set no centre."""
        novelty = distances[:, :-1].amin(1).sort(descending=True).values
        beyond = int(share * (len(novelty) + 1))
        # Too few pictures do not show the tail, so the limit lies a standard deviation beyond the furthest.
        limit = novelty[beyond - 1] if beyond else novelty[0] + novelty.std(correction=0)
        self.limit.fill_(float(limit) + 1e-5 if share else 2)

    def _common(self) -> Tensor:
        return self.centres[:-1].mean(0)

    def _subjects(self, features: Tensor) -> Tensor:
        return functional.normalize(features[:, self.subject].float())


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
        side: int | None = 224,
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
    def from_checkpoint(cls, checkpoint: Checkpoint, path: Path | str) -> "Classifier":
        network = cls(**checkpoint["muntin"]["network"])
        load_weights(network, checkpoint, path, "network.")
        return network.eval().to(memory_format=torch.channels_last)

    def set_classes(self, classes: Sequence[str], positive: int | None) -> None:
        """Start a new head."""
        columns = self.features.columns
        reads = [part for (_, pool), part in columns.items() if self.pooling in ("all", pool) and pool != "centre"]
        self.head = Head(self.features.width, reads, columns[self.features.last, "centre"], classes, positive)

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
        weights[:, head.read] = (head.weight - head.weight.mean(0))[classes]
        size, total = max((grid.shape[-2:] for grid, _ in maps[-2:]), key=lambda shape: shape[0]), torch.zeros(())
        for depth, (grid, _) in enumerate(maps):
            grid = grid.float() - grid.float().mean((2, 3), keepdim=True)
            sharpened = 2 * grid / (grid.std((2, 3), correction=0, keepdim=True) + 1e-6)
            peaks = sharpened.flatten(2).softmax(2).view_as(grid) * grid[0, 0].numel()
            of_mean, of_max = (weights[:, self.features.columns[depth, pool], None, None] for pool in ("mean", "max"))
            heat = ((of_mean + of_max * peaks) * grid).sum(1, keepdim=True)
            total = total + functional.interpolate(heat, size, mode="bilinear", antialias=True)[:, 0]
        return total
