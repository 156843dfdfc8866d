"""The adversarial parts of the SGAN: DCGAN's generator, and the two losses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

LATENT = 100


class Generator(nn.Module):
    """DCGAN's generator: (n, 100) noise, to 4×4×`width`, to (n, 3, 64, 64) pictures from 0 to 1."""

    def __init__(self, width: int = 1024) -> None:
        super().__init__()
        self.project = nn.Linear(LATENT, 16 * width, bias=False)
        layers: list[nn.Module] = []
        for wide, narrow in ((width, width // 2), (width // 2, width // 4), (width // 4, width // 8), (width // 8, 3)):
            layers += [
                nn.BatchNorm2d(wide),
                nn.ReLU(inplace=True),
                nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False),
            ]
        self.layers = nn.Sequential(*layers)
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.normal_(weight, std=0.02)

    def forward(self, noise: Tensor) -> Tensor:
        start = self.project(noise).unflatten(1, (4, 4, -1)).permute(0, 3, 1, 2)
        wide, last = self.layers[:-1](start), self.layers[-1]
        if wide.is_cpu:  # The same layer as one matrix product; oneDNN is slow with three output channels.
            stamps = wide.flatten(2).mT @ cast(Tensor, last.weight).flatten(1)
            return functional.fold(stamps.mT.float(), 64, 4, padding=1, stride=2).tanh() / 2 + 0.5
        return cast(Tensor, last(wide)).float().tanh() / 2 + 0.5


def discriminator_loss(real: Tensor, fake: Tensor) -> Tensor:
    """BCE(D(real), 1) + BCE(D(fake), 0), from D's logits."""
    return functional.softplus(-real).mean() + functional.softplus(fake).mean()


def feature_matching_loss(real: Tensor, fake: Tensor) -> Tensor:
    """The mean squared gap between the batch means of (n, channels) features. The real ones are a fixed target."""
    return functional.mse_loss(fake.mean(0), real.mean(0).detach())


@contextmanager
def statistics_kept(network: nn.Module) -> Iterator[None]:
    """Stop batch norm from learning its running statistics, which must describe real pictures."""
    norms = [(m, m.momentum) for m in network.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    for norm, _ in norms:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in norms:
            norm.momentum = momentum
