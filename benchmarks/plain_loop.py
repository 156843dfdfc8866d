"""The paper's training loop, written plainly: the baseline of `step_speed.py`.

It runs in float32, decodes its JPEGs on every step, and makes five backbone passes and two generator passes a step.
Nothing else is wasted: what needs no gradient is computed without one.
"""

from collections.abc import Iterator
from pathlib import Path

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.transforms.functional import to_tensor

from muntin.networks.gan import LATENT, Generator

BATCH = 100


class Patches(Dataset[tuple[Tensor, int, Tensor]]):
    def __init__(self, files: list[Path], labels: list[int], parameters: Tensor) -> None:
        self.files, self.labels, self.parameters = files, labels, parameters

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[Tensor, int, Tensor]:
        picture = Image.open(self.files[index]).convert("RGB").resize((64, 64))
        return to_tensor(picture), self.labels[index], self.parameters[index]


def plain_steps(patches: Patches, backbone_name: str, device: str, workers: int) -> Iterator[None]:
    """Train without end, and yield after each step."""
    backbone = timm.create_model(backbone_name, num_classes=0).to(device)
    classifier, regressor = (nn.Linear(backbone.num_features, size).to(device) for size in (9, 6))
    generator = Generator().to(device)
    first = torch.optim.Adam([*backbone.parameters(), *classifier.parameters(), *regressor.parameters()])
    second = torch.optim.Adam(generator.parameters())
    forked = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
    loaders = [DataLoader(patches, BATCH, sampler=RandomSampler(patches, True, 10**7), **forked) for _ in range(2)]

    def generate() -> Tensor:
        start = generator.project(torch.randn(BATCH, LATENT, device=device)).view(BATCH, -1, 4, 4)
        return generator.layers(start).tanh() / 2 + 0.5

    for (labelled, labels, parameters), (unlabelled, _, _) in zip(*loaders, strict=True):
        labelled, labels, parameters, unlabelled = (t.to(device) for t in (labelled, labels, parameters, unlabelled))
        features = backbone(labelled)
        loss = functional.cross_entropy(classifier(features), labels)
        loss = loss + 2e-5 * (regressor(features) - parameters).abs().sum()
        with torch.no_grad():
            fakes = generate()
        for pictures, target in ((unlabelled, 1.0), (fakes, 0.0)):
            realness = classifier(backbone(pictures)).logsumexp(1)
            loss = loss + functional.binary_cross_entropy_with_logits(realness, torch.full_like(realness, target))
        first.zero_grad()
        loss.backward()
        first.step()

        with torch.no_grad():
            real_mean = backbone(unlabelled).mean(0)
        loss = functional.mse_loss(backbone(generate()).mean(0), real_mean)
        second.zero_grad()
        loss.backward()
        second.step()
        yield
