"""Times a step of `sgan_paper.yaml`, inside a real `fit`, beside the paper's loop written plainly.

    python benchmarks/step_speed.py [--device cuda] [--steps N] [--rounds N]

Each side runs in a process of its own, in turns, on the same networks and batch, from random weights.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback
from PIL import Image
from plain_loop import Patches, plain_steps

from muntin.datamodules.windows import WindowDataModule
from muntin.training.commands import fit

WINDOWS = 900


class Stopwatch(Callback):
    """Prints the mean seconds a step between two steps of a run, and then ends the process."""

    def __init__(self, warm_up: int, steps: int) -> None:
        self.first, self.last, self.step, self.start = warm_up, warm_up + steps, 0, 0.0

    def on_train_batch_end(self, *_: Any) -> None:
        self.step += 1
        if self.step in (self.first, self.last) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
        if self.step == self.first:
            self.start = time.perf_counter()
        elif self.step == self.last:
            print(f"\nseconds {(time.perf_counter() - self.start) / (self.last - self.first)}", flush=True)
            sys.exit()


def time_plain(options: argparse.Namespace, folder: Path, workers: int) -> None:
    data = WindowDataModule(rendered_count=WINDOWS)
    data.load("test")
    batch = data.examples("test", np.arange(WINDOWS))
    files = [folder / f"{i}.jpg" for i in range(WINDOWS)]
    for path, picture in zip(files, batch["image"], strict=True):
        Image.fromarray((picture * 255).byte().permute(1, 2, 0).numpy()).save(path, quality=90)
    watch = Stopwatch(options.warm_up, options.steps)
    patches = Patches(files, batch["label"].tolist(), batch["params"])
    for _ in plain_steps(patches, options.backbone, options.device, workers):
        watch.on_train_batch_end()


def time_muntin(options: argparse.Namespace, folder: Path) -> None:
    fit(
        *("--config", "sgan_paper.yaml", "--out", str(folder), f"--trainer.accelerator={options.device}"),
        *(f"--model.backbone={options.backbone}", "--model.pretrained=false", f"--data.rendered_count={WINDOWS}"),
        *("--data.epoch_steps=[100000,100000]", "--trainer.callbacks+=__main__.Stopwatch"),
        *(f"--trainer.callbacks.warm_up={options.warm_up}", f"--trainer.callbacks.steps={options.steps}"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--backbone", default="resnet34")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    options.warm_up, options.steps = (20, options.steps or 100) if on_gpu else (4, options.steps or 4)
    if options.side:
        with tempfile.TemporaryDirectory() as folder:
            if options.side == "muntin":
                time_muntin(options, Path(folder))
            else:
                time_plain(options, Path(folder), 0 if options.side == "plain" else 4)
        return

    seconds: dict[str, list[float]] = {
        "plain": [],
        **({"plain, 8 loader processes": []} if on_gpu else {}),
        "muntin": [],
    }
    for _ in range(options.rounds):
        for side, times in seconds.items():
            output = subprocess.check_output([sys.executable, *sys.argv, "--side", side], text=True)
            times.append(float(output.rpartition("\nseconds ")[2].split()[0]))
    print(torch.cuda.get_device_name() if on_gpu else f"{os.cpu_count()} CPU cores", f"torch {torch.__version__}")
    for side, times in seconds.items():
        ratio = statistics.mean(times) / statistics.mean(seconds["muntin"])
        print(f"{side:28}{ratio:5.2f}× Muntin's time; ms a step: {', '.join(f'{t * 1000:.1f}' for t in times)}")


if __name__ == "__main__":
    main()
