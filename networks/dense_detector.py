"""A detector that says at each place of a heat map whether a window is there, and where its sides are."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import generalized_box_iou_loss

from muntin.networks import Tensors

STRIDE = 8
WIDTH = 96
CORE = 0.3
"""A window is learnt at the places within this share of its size from its centre, and always at the nearest."""


class DenseDetector(nn.Module):
    """Reads a backbone's maps at strides 8 and 16. A score is trained toward the IoU of its box, as in GFL."""

    stages = (2, 3)

    def __init__(self, backbone: nn.Module, channels: list[int]) -> None:
        super().__init__()
        self.backbone = backbone
        self.fine, self.coarse = _layer(channels[0], WIDTH, 1), _layer(channels[1], 128, 1)
        # A window behind a tree shows only by its row and column, so these see far.
        self.context = nn.ModuleList(_layer(128, 128, 3, dilation) for dilation in (2, 3, 5))
        self.lift = _layer(128, WIDTH, 1)
        self.tower = nn.Sequential(_layer(WIDTH, WIDTH, 3), _layer(WIDTH, WIDTH, 3))
        self.head = nn.Conv2d(WIDTH, 5, 3, padding=1)
        assert self.head.bias is not None
        nn.init.normal_(self.head.weight, std=0.005)
        self.head.bias.data = torch.tensor([-3, 0, 0, math.log(3), math.log(4.5)])

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """(n, places, 4) boxes and (n, places) scores for standardised pictures whose sides are multiples of 16."""
        boxes, logits, _ = self._answer(pictures)
        return boxes, logits.sigmoid()

    def _answer(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine, coarse = self.backbone(pictures)
        coarse = self.coarse(coarse)
        for layer in self.context:
            coarse = coarse + layer(coarse)
        features = self.tower(self.fine(fine) + functional.interpolate(self.lift(coarse), scale_factor=2))
        with torch.autocast(pictures.device.type, enabled=False):
            answer = self.head(features.float())
        steps = [(torch.arange(size, device=answer.device) + 0.5) * STRIDE for size in answer.shape[2:]]
        places = torch.stack(torch.meshgrid(steps[1], steps[0], indexing="xy"), -1).flatten(0, 1)
        logits, offsets, log_sizes = answer.flatten(2).mT.split([1, 2, 2], -1)
        sizes = log_sizes.clamp(-1.0, 4.5).exp() * STRIDE
        centres = places + offsets * sizes / 2
        return torch.cat([centres - sizes / 2, centres + sizes / 2], -1), logits[..., 0], places

    def losses(self, pictures: Tensor, truth: Tensor) -> Tensors:
        """`truth` is (n, boxes, 4), with zeros in unused places. Each window weighs about the same."""
        boxes, logits, places = self._answer(pictures)
        sizes, centres = truth[..., 2:] - truth[..., :2], (truth[..., 2:] + truth[..., :2]) / 2
        reach = (CORE * sizes).clamp(min=STRIDE * 0.6)
        far = ((places[None, :, None] - centres[:, None]).abs() / reach[:, None]).amax(-1)
        nearest, which = far.masked_fill(sizes[:, None, :, 0] == 0, 9).min(2)
        inside = (nearest <= 1).float()
        shared = torch.zeros_like(sizes[..., 0]).scatter_add(1, which, inside).gather(1, which).clamp(min=1)
        weights = inside / shared.sqrt()
        wanted = torch.where(inside[..., None] > 0, truth.gather(1, which[..., None].expand(-1, -1, 4)), boxes.detach())
        misfit = generalized_box_iou_loss(boxes, wanted)
        quality = (1 - misfit.detach()).clamp(min=0) * inside
        wrong = functional.binary_cross_entropy_with_logits(logits, quality, reduction="none")
        focus = (logits.sigmoid() - quality).abs() * torch.where(inside > 0, 2.5 * weights, 1)
        total = weights.sum().clamp(min=len(pictures))
        return {"heat": (wrong * focus).sum() / total, "boxes": 3 * (misfit * weights).sum() / total}


def _layer(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 * dilation, dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
