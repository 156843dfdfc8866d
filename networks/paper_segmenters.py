"""The three networks of "Semantic segmentation for building wooden cube houses". Each ends in its `head`."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Dropout = tuple[float, float, float]
"""In the encoder, the bottleneck and the decoder."""


def normed(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    """A layer with batch norm in place of its bias, and a ReLU."""
    layer.bias = None
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), nn.ReLU(inplace=True))


class LightUNet(nn.Module):
    """U-Net with a quarter of the usual channels, 16 to 256, and no batch norm."""

    def __init__(self, inputs: int, outputs: int, dropout: Dropout) -> None:
        super().__init__()
        widths = (16, 32, 64, 128)
        self.down = nn.ModuleList(_two_convolutions(a, b, dropout[0]) for a, b in pairwise((inputs, *widths)))
        self.bottleneck = _two_convolutions(128, 256, dropout[1])
        self.lift = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[::-1])
        self.up = nn.ModuleList(_two_convolutions(2 * width, width, dropout[2]) for width in widths[::-1])
        self.head = nn.Conv2d(16, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            skips.append(level(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.bottleneck(x)
        for lift, level in zip(self.lift, self.up, strict=True):
            x = level(torch.cat([lift(x), skips.pop()], 1))
        logits: Tensor = self.head(x)
        return logits


def _two_convolutions(inputs: int, width: int, dropout: float) -> nn.Sequential:
    first, second = nn.Conv2d(inputs, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
    for layer in (first, second):  # With no batch norm, torch's default start is too small for this depth.
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)  # type: ignore[arg-type]
    return nn.Sequential(first, nn.ReLU(inplace=True), nn.Dropout(dropout), second, nn.ReLU(inplace=True))


class LinkNet(nn.Module):
    """Decoder blocks with a transposed convolution, and added skips, on an encoder with features at strides 4 to 32."""

    def __init__(self, encoder: Any, widths: list[int], outputs: int, dropout: Dropout) -> None:
        super().__init__()
        self.encoder, self.dropout = encoder, dropout
        steps = [*pairwise(widths[::-1]), (widths[0], 64)]
        self.up = nn.ModuleList(_link(a, b, 2 if n < len(widths) - 1 else 1) for n, (a, b) in enumerate(steps))
        self.last = normed(nn.ConvTranspose2d(64, 32, 3, 2, 1, 1))
        self.head = nn.ConvTranspose2d(32, outputs, 2, 2)
        for name, rate in zip(encoder.feature_info.module_name(), (*dropout[:1] * 3, dropout[1]), strict=True):
            if rate and isinstance(stage := getattr(encoder, name, None), nn.Sequential):
                stage.append(nn.Dropout(rate))

    def forward(self, x: Tensor) -> Tensor:
        *skips, x = self.encoder(x)
        for block in self.up:
            x = functional.dropout(block(x), self.dropout[2], self.training)
            x = x + skips.pop() if skips else x
        logits: Tensor = self.head(self.last(x))
        return logits


def _link(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    narrow = inputs // 4
    middle = nn.ConvTranspose2d(narrow, narrow, 3, stride, 1, stride - 1)
    return nn.Sequential(normed(nn.Conv2d(inputs, narrow, 1)), normed(middle), normed(nn.Conv2d(narrow, outputs, 1)))


class PSPNet(nn.Module):
    """Pyramid pooling at 1, 2, 3 and 6, and a 3×3 convolution. Each place of the map answers for `detail`² places."""

    def __init__(self, encoder: nn.Module, width: int, outputs: int, detail: int) -> None:
        super().__init__()
        self.encoder, self.detail = encoder, detail
        self.pyramid = nn.ModuleList(normed(nn.Conv2d(width, width // 4, 1)) for _ in range(4))
        self.mix = normed(nn.Conv2d(width + width // 4 * 4, 256, 3, padding=1))
        self.head = nn.Conv2d(256, outputs * detail**2, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        (x,) = self.encoder(pictures)
        pooled = (
            level(functional.adaptive_avg_pool2d(x, bins))
            for level, bins in zip(self.pyramid, (1, 2, 3, 6), strict=True)
        )
        x = torch.cat([x, *(functional.interpolate(level, x.shape[2:], mode="bilinear") for level in pooled)], 1)
        logits = functional.pixel_shuffle(self.head(self.mix(x)), self.detail)
        return functional.interpolate(logits, pictures.shape[2:], mode="bilinear")
