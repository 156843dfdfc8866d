"""The base of every DataModule: loaders that are exact on any number of devices, and a record of the data."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor

Batch = dict[str, Tensor]


def send(values: np.ndarray, device: torch.device) -> Tensor:
    """An array on a device. The copy to a GPU does not wait for the step that runs there."""
    tensor = torch.from_numpy(np.ascontiguousarray(values))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Batches:
    """A loader that makes each batch when it is asked for, in the training process."""

    def __init__(self, count: int, make: Callable[[int], Batch]) -> None:
        self.count, self.make = count, make

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Batch]:
        return map(self.make, range(self.count))


class BaseDataModule(LightningDataModule):
    """What the commands expect of a data source.

    Attributes:
        described: For each stage that is set up ("train", "val", "test"), one line on what its data is.
        left_out: How many test items were dropped because the checkpoint has seen their pictures.
        seen: Digests of the pictures that the checkpoint under test has seen.
        classes: The classes' names, where the data brings its own. Set beforehand, they are a checkpoint's.
        positive: The place among them of the class to screen for, if any.
        about_root: The settings that describe one folder's pictures. A checkpoint's would be wrong for another `root`.
    """

    eval_batch_size = 128
    about_root: tuple[str, ...] = ()

    def __init__(self) -> None:
        super().__init__()
        self.described: dict[str, str] = {}
        self.left_out = 0
        self.seen = np.zeros(0, np.int64)
        self.classes: list[str] = []
        self.positive: int | None = None
        self.seed = torch.initial_seed() % 2**32

    def load(self, stage: str) -> None:
        """Read, check and cache what `stage` needs. The commands call it before other processes start."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        self.load(stage)

    def pictures_used(self) -> np.ndarray:
        """Digests of the pictures that a fit trains or validates on."""
        raise NotImplementedError

    @property
    def items_a_step(self) -> int:
        """Labelled items in one device's batch."""
        raise NotImplementedError

    @property
    def place(self) -> tuple[int, int, torch.device]:
        """This process's rank, the number of processes, and where it makes batches: its CUDA device, or the CPU."""
        if self.trainer is None:
            return 0, 1, torch.device("cpu")
        device = self.trainer.strategy.root_device
        return (
            self.trainer.global_rank,
            self.trainer.world_size,
            torch.device(device if device.type == "cuda" else "cpu"),
        )

    def training_batches(self, steps: int, make: Callable[[int], Batch]) -> Batches:
        """An epoch whose batches depend only on the run's step, so a resumed run sees what an unbroken one would."""
        return Batches(steps, lambda index: make(self.trainer.global_step if self.trainer else index))

    def evaluation_batches(self, count: int, make: Callable[[np.ndarray], Batch]) -> Batches:
        """This rank's share of `count` items, none padded or repeated. All ranks get as many batches, maybe empty."""
        rank, world, _ = self.place
        shares = np.array_split(np.arange(rank, count, world), math.ceil(count / world / self.eval_batch_size))
        return Batches(len(shares), lambda index: make(shares[index]))

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return {key: value.to(device) for key, value in batch.items()}
