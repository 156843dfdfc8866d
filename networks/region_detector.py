"""Faster R-CNN, the detector of the window paper, on any timm backbone."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from muntin.networks import Tensors

WIDTH = 256
MOST = 400


class RegionDetector(nn.Module):
    """torchvision's proposal network and box head on a feature pyramid, with anchors of windows' sizes."""

    stages = (1, 2, 3, 4)

    def __init__(self, backbone: nn.Module, channels: list[int]) -> None:
        super().__init__()
        self.backbone, self.pyramid = backbone, FeaturePyramidNetwork(channels, WIDTH)
        stand_in: Any = nn.Identity()
        stand_in.out_channels = WIDTH
        parts = FasterRCNN(
            stand_in,
            num_classes=2,
            rpn_anchor_generator=AnchorGenerator(((16,), (32,), (64,), (128,)), ((0.7, 1.4, 2.4),) * 4),
            box_roi_pool=MultiScaleRoIAlign(list("0123"), 7, 2, canonical_scale=64),
            box_batch_size_per_image=128,
            box_detections_per_img=MOST,
        )
        self.proposals, self.regions = parts.rpn, parts.roi_heads

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """(n, MOST, 4) boxes and (n, MOST) scores, which are 0 in unused places."""
        found, _ = self._answer(pictures, None)
        boxes = [functional.pad(one["boxes"], (0, 0, 0, MOST))[:MOST] for one in found]
        return torch.stack(boxes).float(), torch.stack(
            [functional.pad(one["scores"], (0, MOST))[:MOST] for one in found]
        ).float()

    def losses(self, pictures: Tensor, truth: Tensor) -> Tensors:
        """`truth` is (n, boxes, 4), with zeros in unused places."""
        used = [boxes[boxes[:, 2] > boxes[:, 0]] for boxes in truth]
        return self._answer(
            pictures, [{"boxes": boxes, "labels": torch.ones_like(boxes[:, 0]).long()} for boxes in used]
        )[1]

    def _answer(self, pictures: Tensor, targets: list[Tensors] | None) -> tuple[list[Tensors], Tensors]:
        maps = self.pyramid(dict(zip("0123", self.backbone(pictures), strict=True)))
        sizes = [(pictures.shape[2], pictures.shape[3])] * pictures.shape[0]
        with torch.autocast(pictures.device.type, enabled=False):  # bf16 would round boxes to whole pixels.
            maps = {name: values.float() for name, values in maps.items()}
            proposals, first = self.proposals(ImageList(pictures, sizes), maps, targets)
            found, second = self.regions(maps, proposals, sizes, targets)
        return found, {name.removeprefix("loss_"): loss for name, loss in (first | second).items()}
