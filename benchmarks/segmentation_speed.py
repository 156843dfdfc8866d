"""Times a step of a segmentation recipe, inside a real `fit`, beside a plain loop on the same network and batch.

    python benchmarks/segmentation_speed.py [--config unet.yaml] [--device cuda] [--steps N] [--rounds N]

The plain loop is what a tutorial would write: float32, Adam, cross-entropy, and a Dataset that decodes and augments
each photo with albumentations. Both read the photos in $MUNTIN_DATA/cubes/parts.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from stopwatch import Stopwatch, compare, stopwatch_options
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, RandomSampler

from muntin.datamodules.mask_augment import paper_transforms
from muntin.grammar.house import CLASSES
from muntin.networks.segmenter import Segmenter

COLOURS = np.array([(0, 0, 0), (250, 50, 83), (61, 245, 61), (51, 102, 255)])


class Photos(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, root: Path, side: int, paper: bool) -> None:
        self.root, self.side, self.transform = root, side, paper_transforms()
        self.names = (root / "ImageSets/Segmentation/train.txt").read_text().split()
        if not paper:
            import albumentations as a

            self.transform = a.Compose([a.Affine((0.9, 1.1), (-0.08, 0.08), rotate=(-3, 3), p=1), a.ColorJitter()])

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        name, size = self.names[index], (self.side, self.side)
        picture = Image.open(self.root / f"JPEGImages/{name}.jpg").resize(size)
        colours = np.asarray(Image.open(self.root / f"SegmentationClass/{name}.png").resize(size, Image.NEAREST))
        mask = (colours[:, :, None] == COLOURS).all(-1).argmax(-1).astype(np.uint8)
        view = self.transform(image=np.asarray(picture), mask=mask)
        return torch.tensor(view["image"]).permute(2, 0, 1) / 255, torch.tensor(view["mask"]).long()


def plain_steps(root: Path, model: Any, data: Any, device: str, workers: int) -> Iterator[None]:
    shape = [model[key] for key in ("architecture", "encoder", "stride", "dropout", "grey", "cubes")]
    network = Segmenter(list(CLASSES), data.side, True, *shape).body.to(device, memory_format=torch.contiguous_format)
    optimizer, photos = torch.optim.Adam(network.parameters()), Photos(root, data.side, data.augment == "paper")
    for pictures, masks in DataLoader(
        photos, data.batch_size, sampler=RandomSampler(photos, True, 10**7), num_workers=workers
    ):
        pictures = pictures.to(device)
        loss = functional.cross_entropy(
            network(pictures.mean(1, keepdim=True) if model.grey else pictures), masks.to(device)
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config", default="unet.yaml")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    on_gpu, root = options.device == "cuda", Path(os.environ["MUNTIN_DATA"], "cubes/parts")
    warm_up, steps = (20, options.steps or 100) if on_gpu else (4, options.steps or 12)
    recipe = ["-c", options.config, "-c", "cvat.yaml", f"--data.root={root}", f"--trainer.accelerator={options.device}"]
    if not options.side:
        compare(options.rounds, on_gpu)
    elif options.side == "muntin":
        from muntin.training.commands import fit

        with tempfile.TemporaryDirectory() as folder:
            fit(*recipe, "--data.epoch_steps=100000", f"--out={folder}", *stopwatch_options(warm_up, steps))
    else:
        from muntin.training import lightning_cli

        lightning_cli.keep_freed_memory = lambda: None  # The recipe is only read here; the allocator stays as it is.
        cli, watch = lightning_cli.MuntinCLI("fit", "", recipe), Stopwatch(warm_up, steps)
        for _ in plain_steps(
            root, cli.model.hparams, cli.datamodule.hparams, options.device, 8 * (options.side != "plain")
        ):
            watch.on_train_batch_end()


if __name__ == "__main__":
    main()
