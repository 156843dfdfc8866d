"""Times a step of `sgan_paper.yaml`, inside a real `fit`, beside the paper's loop written plainly.

    python benchmarks/step_speed.py [--device cuda] [--steps N] [--rounds N]

Each side runs in a process of its own, in turns, on the same networks and batch, from random weights.
"""

import argparse
import os
import tempfile
from pathlib import Path
from random import Random

import torch
from PIL import Image
from plain_loop import Patches, plain_steps
from stopwatch import Stopwatch, compare, stopwatch_options

from muntin.grammar.random_window import random_window
from muntin.grammar.render_window import render_window
from muntin.training.commands import fit

WINDOWS = 900


def write_windows(folder: Path) -> Patches:
    """The same JPEGs for both sides, with label files for Muntin."""
    files, structures = [folder / f"{i}.jpg" for i in range(WINDOWS)], []
    box = "<bndbox><xmin>16</xmin><ymin>16</ymin><xmax>80</xmax><ymax>80</ymax></bndbox>"
    for i, path in enumerate(files):
        rng = Random(i)
        pixels, seen = render_window(random_window(rng), rng)
        Image.fromarray(pixels).save(path, quality=90)
        label = f"<annotation><object><name>{seen.rows}x{seen.cols}</name>{box}</object></annotation>"
        path.with_suffix(".xml").write_text(label)
        structures.append(seen)
    parameters = torch.tensor([seen.parameters((10.7, 10.7, 53.3, 53.3)) for seen in structures])
    return Patches(files, [seen.type for seen in structures], parameters)


def time_side(options: argparse.Namespace, folder: Path) -> None:
    patches = write_windows(folder)
    if options.side == "muntin":
        os.environ["MUNTIN_CACHE"] = str(folder / ".cache")
        fit(
            *("-c", "sgan_paper.yaml", "-c", "labelimg.yaml", f"--data.root={folder}", f"--out={folder / '.run'}"),
            *(f"--trainer.accelerator={options.device}", f"--model.backbone={options.backbone}"),
            *("--model.pretrained=false", "--data.epoch_steps=[100000,100000]"),
            *stopwatch_options(options.warm_up, options.steps),
        )
    else:
        watch = Stopwatch(options.warm_up, options.steps)
        for _ in plain_steps(patches, options.backbone, options.device, 0 if options.side == "plain" else 4):
            watch.on_train_batch_end()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--backbone", default="resnet34")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    options.warm_up, options.steps = (20, options.steps or 100) if on_gpu else (4, options.steps or 6)
    if options.side:
        with tempfile.TemporaryDirectory() as folder:
            time_side(options, Path(folder))
        return

    compare(options.rounds, on_gpu)


if __name__ == "__main__":
    main()
