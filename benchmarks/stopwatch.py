"""Timing training steps, each side of a comparison in a process of its own."""

import os
import statistics
import subprocess
import sys
import time
from typing import Any

import torch
from lightning import Callback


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


def stopwatch_options(warm_up: int, steps: int) -> list[str]:
    """Options that put a `Stopwatch` into a `fit`."""
    return [
        f"--trainer.callbacks{part}" for part in ("+=stopwatch.Stopwatch", f".warm_up={warm_up}", f".steps={steps}")
    ]


def compare(rounds: int, on_gpu: bool) -> None:
    """Run this script again with each `--side` in turn, and print their times."""
    seconds: dict[str, list[float]] = {
        "plain": [],
        **({"plain, 8 loader processes": []} if on_gpu else {}),
        "muntin": [],
    }
    for _ in range(rounds):
        for side, times in seconds.items():
            output = subprocess.check_output([sys.executable, *sys.argv, "--side", side], text=True)
            times.append(float(output.rpartition("\nseconds ")[2].split()[0]))
            print(f"{side}: {times[-1] * 1000:.1f} ms", file=sys.stderr)
    print(torch.cuda.get_device_name() if on_gpu else f"{os.cpu_count()} CPU cores", f"torch {torch.__version__}")
    for side, times in seconds.items():
        ratio = statistics.mean(times) / statistics.mean(seconds["muntin"])
        print(f"{side:28}{ratio:5.2f}× Muntin's time; ms a step: {', '.join(f'{t * 1000:.1f}' for t in times)}")
