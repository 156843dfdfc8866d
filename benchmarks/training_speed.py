"""Times a step of a recipe, inside a real `fit`, beside a plain loop on the same network and batch.

    python benchmarks/training_speed.py [--config unet.yaml] [--device cuda] [--steps N] [--rounds N]

It takes the recipes of segmenters and detectors, and `soft_story_paper.yaml`, whose step trains all layers. The plain
loop is what a tutorial would write: float32, Adam, and a Dataset that decodes and augments each photo with
albumentations. Both read $MUNTIN_DATA: `cubes/parts`, `cmp` or `photos/sf_soft_story`.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from lxml import html
from PIL import Image
from stopwatch import Stopwatch, compare, stopwatch_options
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, RandomSampler

from muntin.datamodules.crops import MOST_BOXES
from muntin.datamodules.mask_augment import paper_transforms
from muntin.grammar.house import CLASSES
from muntin.networks.detector import Detector
from muntin.networks.segmenter import Segmenter

COLOURS = np.array([(0, 0, 0), (250, 50, 83), (61, 245, 61), (51, 102, 255)])

Plain = tuple[nn.Module, "Photos", Callable[[Tensor, Tensor], Tensor]]
"""A network, its data, and the loss of pictures and their labels."""


class Photos(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, items: list[Any], read: Callable[[Any], tuple[np.ndarray, Any]]) -> None:
        self.items, self.read = items, read

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        pixels, label = self.read(self.items[index])
        return torch.tensor(pixels).permute(2, 0, 1) / 255, torch.tensor(label)


def plain_segmenter(root: Path, model: Any, data: Any) -> Plain:
    transform, size = paper_transforms(), (data.side, data.side)
    if data.augment != "paper":
        import albumentations as a

        transform = a.Compose([a.Affine((0.9, 1.1), (-0.08, 0.08), rotate=(-3, 3), p=1), a.ColorJitter()])

    def read(name: str) -> tuple[np.ndarray, Any]:
        picture = Image.open(root / f"JPEGImages/{name}.jpg").resize(size)
        colours = np.asarray(Image.open(root / f"SegmentationClass/{name}.png").resize(size, Image.NEAREST))
        mask = (colours[:, :, None] == COLOURS).all(-1).argmax(-1).astype(np.uint8)
        view = transform(image=np.asarray(picture), mask=mask)
        return view["image"], view["mask"].astype(np.int64)

    def loss(pictures: Tensor, masks: Tensor) -> Tensor:
        return functional.cross_entropy(network(pictures.mean(1, keepdim=True) if model.grey else pictures), masks)

    shape = [model[key] for key in ("architecture", "encoder", "stride", "dropout", "grey", "cubes")]
    network = Segmenter(list(CLASSES), data.side, True, *shape).body
    return network, Photos((root / "ImageSets/Segmentation/train.txt").read_text().split(), read), loss


def plain_detector(root: Path, model: Any, data: Any) -> Plain:
    paper_transforms()  # Imports albumentations without going online.
    import albumentations as a

    moves = [a.RandomResizedCrop((data.crop, data.crop), (0.2, 1)), a.HorizontalFlip(), a.ColorJitter()]
    transform = a.Compose(
        moves, a.BboxParams("albumentations", min_visibility=0.35, clip=True, filter_invalid_bboxes=True)
    )

    def windows(path: Path) -> np.ndarray:
        found = [one for one in html.parse(path.with_suffix(".xml")).iter("object") if "window" in one.text_content()]
        return np.array([[float(value.text) for value in one.iter("x", "y")] for one in found]).reshape(-1, 4)

    def read(item: tuple[Path, np.ndarray]) -> tuple[np.ndarray, Any]:
        view = transform(image=np.asarray(Image.open(item[0]).convert("RGB")), bboxes=item[1][:, [2, 0, 3, 1]])
        boxes = np.reshape(view["bboxes"], (-1, 4))[:MOST_BOXES].astype(np.float32) * data.crop
        return view["image"], np.pad(boxes, ((0, MOST_BOXES - len(boxes)), (0, 0)))

    network = Detector(model.architecture, model.backbone)
    photos = Photos([(path, windows(path)) for path in sorted(root.rglob("*.jpg"))], read)
    return network, photos, lambda pictures, boxes: torch.stack(list(network.losses(pictures, boxes).values())).sum()


def plain_classifier(root: Path, model: Any, data: Any) -> Plain:
    def read(path: Path) -> tuple[np.ndarray, Any]:
        pixels = np.asarray(Image.open(path).convert("RGB").resize(network.pretrained_cfg["input_size"][1:]))
        return pixels[:, :: np.random.choice((-1, 1))].copy(), int(path.parent.name == "soft_story")

    network: Any = timm.create_model(model.backbone, num_classes=2)
    photos = Photos(sorted(root.glob("*soft_story/*.jpg")), read)
    return network, photos, lambda pictures, labels: functional.cross_entropy(network(pictures), labels)


TASKS = {
    "unet linknet pspnet": (plain_segmenter, "cubes/parts", "-c cvat.yaml --data.epoch_steps=100000"),
    "detector": (plain_detector, "cmp", "-c cmp.yaml --data.epoch_steps=[100000,100000]"),
    # 196 pictures less 4 that validate make six full batches. Validation is timed on neither side.
    "soft": (
        plain_classifier,
        "photos/sf_soft_story",
        "--data.classes=[non_soft_story,soft_story] --data.test_share=0 --data.val_share=0.02 --model.head_epochs=1"
        " --trainer.max_epochs=1000 --trainer.check_val_every_n_epoch=1000",
    ),
}
"""By the first word of a recipe's name: the plain loop, the data, and Muntin's options."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--config", default="unet.yaml")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    word = Path(options.config).stem.partition("_")[0]
    plain, folder, more = next(task for words, task in TASKS.items() if word in words.split())
    on_gpu, root = options.device == "cuda", Path(os.environ["MUNTIN_DATA"], folder)
    warm_up, steps = (20, options.steps or 100) if on_gpu else (8, options.steps or 12)
    recipe = ["-c", options.config, *more.split(), f"--data.root={root}", f"--trainer.accelerator={options.device}"]
    recipe.append("--model.pretrained=false")
    if not options.side:
        compare(options.rounds, on_gpu)
    elif options.side == "muntin":
        from muntin.training.commands import fit

        with tempfile.TemporaryDirectory() as out:
            fit(*recipe, f"--out={out}", *stopwatch_options(warm_up, steps))
    else:
        from muntin.training import lightning_cli

        lightning_cli.keep_freed_memory = lambda: None  # The recipe is only read here; the allocator stays as it is.
        cli, watch = lightning_cli.MuntinCLI("fit", "", recipe), Stopwatch(warm_up, steps)
        network, photos, loss = plain(root, cli.model.hparams, cli.datamodule.hparams)
        optimizer = torch.optim.Adam(network.to(options.device, memory_format=torch.contiguous_format).parameters())
        workers = {} if options.side == "plain" else {"num_workers": 8, "multiprocessing_context": "fork"}
        sampler = RandomSampler(photos, True, 10**7)
        for batch in DataLoader(photos, cli.datamodule.hparams.batch_size, sampler=sampler, **workers):
            optimizer.zero_grad()
            loss(*(part.to(options.device) for part in batch)).backward()
            optimizer.step()
            watch.on_train_batch_end()


if __name__ == "__main__":
    main()
