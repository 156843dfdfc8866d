"""A run's answers for windows of CMP that an experiment picks."""

import numpy as np
import torch

from muntin.datamodules.cmp import CMPDataModule
from muntin.datamodules.pool import Part
from muntin.datamodules.splits import split
from muntin.experiments.lab import Figures, Run
from muntin.files.checkpoints import read_checkpoint
from muntin.files.errors import require
from muntin.lightning_modules.window_scores import score_windows
from muntin.networks import Tensors
from muntin.networks.hardware import find_devices
from muntin.networks.window_net import WindowReader


class Readings:
    """CMP as a run saw it, and that run's best checkpoint.

    Attributes:
        sides: Each window's side of the split.
        given: A mask of the labels that the run was given.
    """

    def __init__(self, run: Run) -> None:
        checkpoint = read_checkpoint(run.best)
        self.data = CMPDataModule(**checkpoint["muntin"]["data"]["init_args"])
        self.store = self.data.open(self.data.root)
        self.sides = split(self.store)
        self.given = self.data.labels_kept(self.store, self.sides)
        self._device = find_devices(None)[0]
        self._reader = WindowReader.from_checkpoint(checkpoint, run.best).to(self._device)
        self._about = run.cost | {"trained_on": checkpoint["muntin"]["trained_on"]}

    @torch.inference_mode()
    def read(self, mask: np.ndarray) -> tuple[Tensors, Tensors, Figures]:
        """The answers for the labelled ones of these windows, their labels, and what a result says about them."""
        part = Part(self.data.source, self.store, np.flatnonzero(mask & self.store.labelled))
        require(len(part), f"{self.data.root}: too few labels, so that none is left for this row to score")
        about = self._about | {"scored_on": self.data.feed.score_on("test", part), "count": len(part)}
        truth = self.data.feed.examples("test", np.arange(len(part)))
        answers = [self._reader(some.to(self._device)) for some in truth["image"].split(self.data.eval_batch_size)]
        return {name: torch.cat([one[name] for one in answers]).cpu() for name in answers[0]}, truth, about

    def score(self, mask: np.ndarray) -> Figures:
        read, truth, about = self.read(mask)
        return score_windows(read, truth) | about
