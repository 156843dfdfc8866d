"""A window detector of either architecture, and its search through the scales of a picture of any size."""

import math
from itertools import pairwise, product
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou, nms

from muntin.files.checkpoints import Checkpoint, load_weights
from muntin.files.errors import require
from muntin.networks import Tensors
from muntin.networks.backbone import create_model, standardised
from muntin.networks.dense_detector import DenseDetector
from muntin.networks.inference import as_pictures
from muntin.networks.region_detector import RegionDetector

Architecture = Literal["dense", "faster_rcnn"]

BEST = 40
"""The size at which windows are found best: the side, in pixels, of a square of their area."""

SIZES = (9, 18, 64, 130)
"""A look counts fully for windows between the middle two sizes, and not at all outside the others."""

FIRST_PIXELS = 300**2
TILE, OVERLAP = 1024, 160
MOST_ZOOM = 2.5
FAINT = 0.1
"""Scores below this are dropped."""


class Detector(nn.Module):
    """The arguments are `DetectionTask`'s.

    Attributes:
        threshold: The score from which a box is a window. A fit picks it on validation.
    """

    threshold: Tensor
    picture_shape = (3, 512, 512)

    def __init__(self, architecture: Architecture, backbone: str) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {"architecture": architecture, "backbone": backbone}
        self.one_at_a_time = architecture == "faster_rcnn"
        kind = RegionDetector if self.one_at_a_time else DenseDetector
        features: Any = create_model(backbone, TILE, kind.stages, False)
        strides = [2 ** (stage + 1) for stage in kind.stages]
        require(
            features.feature_info.reduction() == strides,
            f"--model.backbone {backbone} has no maps at strides {strides}",
        )
        self.body = kind(features, features.feature_info.channels())
        self.register_buffer("threshold", torch.tensor(0.4))
        self.to(memory_format=torch.channels_last)

    def load_pretrained(self) -> None:
        trained = create_model(self.settings["backbone"], TILE, self.body.stages, True)
        self.body.backbone.load_state_dict(trained.state_dict())

    def losses(self, pictures: Tensor, boxes: Tensor) -> Tensors:
        return self.body.losses(standardised(pictures), boxes)

    def forward(self, pictures: Tensor) -> Tensors:
        """One look at (n, 3, h, w) pictures from 0 to 1: many overlapping `boxes`, and their `scores`."""
        return dict(zip(("boxes", "scores"), self.body(standardised(pictures)), strict=True))

    @torch.no_grad()
    def find(
        self, pixels: np.ndarray, threshold: float | None = None, scale: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (n, 4) boxes and the scores of the windows on (height, width, 3) bytes, the surest first.

        `scale` is one that is known to suit them.
        """
        (height, width), (boxes, scores) = pixels.shape[:2], self._search(pixels, scale)
        kept = scores >= (self.threshold.item() if threshold is None else threshold)
        boxes = torch.minimum(boxes[kept].clamp(min=0), torch.tensor([width, height] * 2))
        whole = (boxes[:, 2:] - boxes[:, :2]).amin(1) >= 2
        return boxes[whole].numpy(), scores[kept][whole].numpy()

    def _search(self, pixels: np.ndarray, known: float | None) -> tuple[Tensor, Tensor]:
        """Look at a small copy, then at the scale that suits what was seen. While few are seen, look at others."""
        fitting = math.sqrt(FIRST_PIXELS / pixels[..., 0].size)
        # Enlarging a large picture would cost much, and its windows are rarely that small.
        scale, closest = min(known or fitting, MOST_ZOOM), min(max(4 * fitting, 1.25), MOST_ZOOM)
        looks: list[tuple[float, Tensor, Tensor]] = []
        while True:
            looks.append((scale, *self._look(pixels, scale, mirror=len(looks) % 2 == 1)))
            boxes, scores = _vote(looks)
            sizes, nearest = _sizes(boxes[scores >= self.threshold.item()]), max(look[0] for look in looks)
            few = len(sizes) < 3 and not known
            suits = 0.9 * BEST / sizes.quantile(0.25).item() if len(sizes) else math.inf if few else scale
            wanted = min(max(suits, 2.5 * nearest) if few and nearest < 1 else suits, 3 * nearest, closest)
            if len(looks) == 1 and (len(boxes) or not known):
                scale = scale / 2.8 if few else max(wanted, scale / 3)
            elif wanted >= 1.4 * nearest:
                scale = wanted
            else:
                return boxes, scores

    def _look(self, pixels: np.ndarray, scale: float, mirror: bool) -> tuple[Tensor, Tensor]:
        """The separate boxes that the picture shows at one scale, in its own pixels. It goes tile by tile."""
        height, width = pixels.shape[:2]
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        scaled = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        scaled = cv2.flip(scaled, 1) if mirror else scaled
        found = []
        for (x0, x1, left, right), (y0, y1, top, bottom) in product(*map(_tiles, size)):
            tile = standardised(as_pictures(scaled[None, y0:y1, x0:x1], self))
            boxes, scores = (
                values[0] for values in self.body(functional.pad(tile, (0, (x0 - x1) % 32, 0, (y0 - y1) % 32)))
            )
            seen = torch.cat([boxes, scores[:, None]], 1)[scores > FAINT].cpu() + torch.tensor([x0, y0, x0, y0, 0])
            x, y = ((seen[:, :2] + seen[:, 2:4]) / 2).unbind(1)
            found.append(_merged(seen[(left <= x) & (x < right) & (top <= y) & (y < bottom)]))
        boxes, scores = torch.cat(found).split(4, 1)
        if mirror:
            boxes = torch.stack([size[0] - boxes[:, 2], boxes[:, 1], size[0] - boxes[:, 0], boxes[:, 3]], 1)
        return boxes * torch.tensor([width / size[0], height / size[1]] * 2), scores[:, 0]

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, path: Path | str) -> Detector:
        require(checkpoint["muntin"]["kind"] == "boxes", f"{path}: not a window detector")
        detector = cls(**checkpoint["muntin"]["network"])
        load_weights(detector, checkpoint, path, "network.")
        return detector.eval()


def _tiles(length: int) -> list[tuple[int, int, float, float]]:
    """Where each tile starts and ends along one side, and between which two places it answers for a box's centre."""
    count = max(math.ceil((length - OVERLAP) / (TILE - OVERLAP)), 1)
    starts = np.linspace(0, length - OVERLAP, count + 1).round().astype(int).tolist()
    # Neighbours share a strip, so that rounding loses no box between them. The vote merges what both saw.
    return [
        (start, end + OVERLAP, start + OVERLAP / 2 - 4 if i else 0, end + OVERLAP / 2 + 4 if i < count - 1 else length)
        for i, (start, end) in enumerate(pairwise(starts))
    ]


def _sizes(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt()


def _merged(seen: Tensor) -> Tensor:
    """Of overlapping (n, 5) boxes with scores, the best score with the weighted mean of the boxes that agree."""
    boxes, scores = seen[:, :4], seen[:, 4]
    best = nms(boxes, scores, 0.4)
    weights = (box_iou(boxes[best], boxes) > 0.6) * scores**2
    return torch.cat([weights @ boxes / weights.sum(1, keepdim=True).clamp(min=1e-9), scores[best, None]], 1)


def _vote(looks: list[tuple[float, Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Each window's box and score, averaged over the looks that see its size, whether or not they found it."""
    boxes, scores = torch.cat([look[1] for look in looks]), torch.cat([look[2] for look in looks])

    def trust(scale: float, of: Tensor) -> Tensor:
        return torch.from_numpy(np.interp((_sizes(of) * scale).log(), np.log(SIZES), (0.05, 1, 1, 0.05))).float()

    ranks = scores * torch.cat([trust(scale, own) for scale, own, _ in looks])
    candidates = boxes[nms(boxes, ranks, 0.45)]
    sums, votes, voters = torch.zeros_like(candidates), torch.zeros(len(candidates)), torch.zeros(len(candidates))
    for scale, own, sureness in looks:
        voters += (weight := trust(scale, candidates))
        if len(own) and len(candidates):
            matches = [(sureness * (box_iou(some, own) > 0.45)).max(1) for some in candidates.split(1024)]
            score, which = (torch.cat(column) for column in zip(*matches, strict=True))
            sums += own[which] * (weight * score)[:, None]
            votes += weight * score
    boxes, scores = sums / votes[:, None].clamp(min=1e-9), votes / voters.clamp(min=0.5)
    kept = nms(boxes, scores, 0.15)  # Windows do not overlap,
    boxes, scores, areas = boxes[kept], scores[kept], _sizes(boxes[kept]) ** 2
    free = torch.ones(len(boxes), dtype=torch.bool)
    for place in range(len(boxes)):  # nor does one hold another, as it would its panes at a closer look.
        if free[place]:
            shared = torch.minimum(boxes[:, 2:], boxes[place, 2:]) - torch.maximum(boxes[:, :2], boxes[place, :2])
            free[place + 1 :] &= (shared.clamp(min=0).prod(1) < 0.6 * areas.clamp(max=areas[place]))[place + 1 :]
    scores, order = _in_grid(boxes[free], scores[free]).sort(descending=True, stable=True)
    return boxes[free][order], scores


def _in_grid(boxes: Tensor, scores: Tensor) -> Tensor:
    """The scores, raised where boxes of a like size fill both a box's row and its column."""
    centres, sizes, support = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2], []
    for own, size in zip(centres.split(256), sizes.split(256), strict=True):
        unlike = (size[:, None] / sizes).log().square().sum(2, keepdim=True) + (
            (own[:, None] - centres) / size[:, None]
        ) ** 2
        support.append(((-12.5 * unlike).exp() * scores[:, None]).sum(1))
    others = (torch.cat(support) - scores[:, None]).clamp(min=0)
    return 1 - (1 - scores.clamp(max=0.999)) ** (1 + 3 * (1 - (-others / 1.5).exp()).prod(1).sqrt())
